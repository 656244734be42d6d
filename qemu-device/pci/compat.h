/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What differs between the QEMU releases that the device builds in. */
#ifndef HW_QNPU_COMPAT_H
#define HW_QNPU_COMPAT_H

#if QEMU_VERSION_MAJOR == 10 && QEMU_VERSION_MINOR == 0
typedef void QnpuClassData;
#else
typedef const void QnpuClassData;
#endif

#endif
