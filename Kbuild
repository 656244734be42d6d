# SPDX-License-Identifier: GPL-2.0-only
#
# Builds the driver against any kernel: make -C $KDIR M=$PWD

obj-m := qnpu.o

qnpu-y := $(addprefix kmod/qnpu_, \
	bo.o coredump.o debugfs.o device.o drv.o events.o fdinfo.o fw.o hbm.o \
	host.o hwmon.o ioctl.o job.o link.o mmap.o pci.o prime.o pt.o query.o \
	ring.o stream.o sysfs.o telemetry.o trace.o vm.o watchdog.o)

ccflags-y := -I$(src)/include -I$(src)/include/uapi -I$(src)/kmod -I$(obj) \
	-I$(srctree)/include/uapi/drm

# Distributions backport APIs, so a version number says little. Each file in
# kmod/compat that compiles defines QNPU_HAVE_<ITS NAME> for qnpu_compat.h.
qnpu-probes := $(sort $(wildcard $(src)/kmod/compat/*.c))

quiet_cmd_qnpu_probe = PROBE   $@
      cmd_qnpu_probe = for probe in $(qnpu-probes); do \
	if $(CC) $(c_flags) -Werror=incompatible-pointer-types \
		-fsyntax-only $$probe 2>/dev/null; then \
		echo "$(pound)define QNPU_HAVE_$$(basename $$probe .c | tr a-z A-Z)"; \
	fi; done > $@; rm -f $(depfile)

$(obj)/qnpu_features.h: $(qnpu-probes) $(objtree)/Module.symvers FORCE
	$(call if_changed,qnpu_probe)

$(addprefix $(obj)/,$(qnpu-y)): $(obj)/qnpu_features.h
targets += qnpu_features.h
