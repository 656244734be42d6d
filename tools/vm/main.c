/* SPDX-License-Identifier: MIT */
/* accel-vm: run a command in a guest that has qnpu devices. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/fail.h"
#include "host/client.h"
#include "host/manage.h"
#include "host/nodes.h"
#include "host/snapshot.h"
#include "host/standard_io.h"
#include "host/supervisor/supervisor.h"

int main(int argc, char **argv)
{
    static Options options;
    static Link link;
    Message ready;
    pid_t supervisor;
    int status;

    fail_status = STATUS_FAILED;
    stdio_reserve();
    signal(SIGPIPE, SIG_IGN);
    if (argc > 1 && manage_is_subcommand(argv[1])) {
        return manage_main(argc - 1, argv + 1);
    }
    if (argc > 1 && strcmp(argv[1], "restore") == 0) {
        options_restore(&options, argc - 1, argv + 1);
    } else {
        options_parse(&options, argc, argv);
    }
    nodes_start(&options);
    supervisor = supervisor_start(&options, &link);
    if (options.gdb_port) {
        fprintf(stderr,
                "accel-vm: waiting for gdb's 'target remote 127.0.0.1:%d'\n",
                options.gdb_port);
    }
    if (options.detach) {
        client_expect(&link, MSG_READY, &ready);
        if (options.snapshot && isatty(STDERR_FILENO)) {
            fprintf(stderr,
                    "accel-vm: the VM '%s' runs; commands waiting for "
                    "'accel-vm attach': %zu\n",
                    options.name, options.snapshot->commands.count);
        }
        return 0;
    }
    status = options.snapshot
                 ? client_attach(&link, options.snapshot->own_session)
                 : client_run(&link, options.command);
    link_close(&link);
    waitpid(supervisor, NULL, 0);
    return status;
}
