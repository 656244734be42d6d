/* SPDX-License-Identifier: MIT */
/* The virtiofsd processes, one for each folder that the host serves. */
#ifndef VM_FILE_SERVER_H
#define VM_FILE_SERVER_H

#include <sys/types.h>

#include "image.h"

typedef struct FileServer {
    const char *folder;
    pid_t pid;    /* 0 once it has been waited for */
    int socket;   /* QEMU's end of the vhost-user connection */
    int output;   /* its stderr; EOF means that it has exited */
    Buffer error; /* the last of what it has printed */
} FileServer;

/* The first serves the root folder, and each other one an export. */
typedef struct FileServers {
    FileServer each[1 + MAX_EXPORTS];
    size_t count;
} FileServers;

/* They are killed if the calling process ends. */
void file_servers_start(FileServers *servers, const Image *image);
void file_servers_stop(FileServers *servers);

/*
 * Reads what the server has printed. Returns false once it has ended, and then
 * explains in @cause unless it ended because QEMU did.
 */
bool file_server_read(FileServer *server, Buffer *cause);

/* How many files a server can hold for the guest, be they open or cached. */
long file_server_capacity(void);

#endif
