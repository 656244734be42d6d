/* SPDX-License-Identifier: MIT */
/* Commands to QEMU's monitor, which several processes share. */
#include "qmp.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define ANSWER_TIMEOUT_MS 60000

void qmp_open(Qmp *qmp, int fd)
{
    *qmp = (Qmp){ .fd = fd, .lock = memfd_create("qmp", MFD_CLOEXEC) };
    if (qmp->lock < 0) {
        die("cannot make a lock: %m");
    }
    qmp_post(qmp, "qmp_capabilities");
}

void qmp_post(const Qmp *qmp, const char *command)
{
    char *text = xasprintf("{\"execute\":\"%s\"}\n", command);

    write_all(qmp->fd, text, strlen(text));
    free(text);
}

/* Reads a byte at a time, since the next line may be for another process. */
static bool read_line(int fd, Buffer *line)
{
    struct pollfd input = { .fd = fd, .events = POLLIN };
    char byte = '\0';

    buffer_drop(line, line->size);
    while (byte != '\n') {
        ssize_t size = read(fd, &byte, 1);

        if (size == 1) {
            buffer_append(line, &byte, 1);
        } else if (size == 0 || errno != EAGAIN ||
                   poll(&input, 1, ANSWER_TIMEOUT_MS) != 1) {
            return false;
        }
    }
    return true;
}

/* Skips events, and answers that nobody waited for. */
static json_t *read_answer(int fd, const json_t *id)
{
    Buffer line = { 0 };
    json_t *answer = NULL;

    while (!answer && read_line(fd, &line)) {
        answer = json_loads(buffer_data(&line), 0, NULL);
        if (!json_equal(json_object_get(answer, "id"), id)) {
            json_decref(answer);
            answer = NULL;
        }
    }
    buffer_free(&line);
    return answer;
}

/* The descriptor, unless it is -1, goes with the first byte. */
static bool send_request(int socket, char *text, int fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(fd))];
    } control = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
                              .cmsg_level = SOL_SOCKET,
                              .cmsg_type = SCM_RIGHTS } };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ .iov_base = text, .iov_len = 1 },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };

    if (fd >= 0) {
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        if (sendmsg(socket, &message, 0) != 1) {
            return false;
        }
        text++;
    }
    return write_all(socket, text, strlen(text));
}

static json_t *call(const Qmp *qmp, const char *command, json_t *arguments,
                    int fd, Buffer *error)
{
    json_t *request = json_pack("{s:s, s:o, s:i}", "execute", command,
                                "arguments", arguments, "id", (int)getpid());
    char *text = json_dumps(request, JSON_COMPACT);
    json_t *answer = NULL, *result;
    const char *reason = "QEMU's monitor does not answer";

    if (!text) {
        reason = "the request is not valid UTF-8";
    } else if (lockf(qmp->lock, F_LOCK, 0) == 0) {
        if (send_request(qmp->fd, text, fd)) {
            answer = read_answer(qmp->fd, json_object_get(request, "id"));
        }
        if (lockf(qmp->lock, F_ULOCK, 0) < 0) {
            die("cannot unlock QEMU's monitor: %m");
        }
    }
    result = json_incref(json_object_get(answer, "return"));
    if (!result) {
        json_unpack(answer, "{s:{s:s}}", "error", "desc", &reason);
        buffer_printf(error, "%s", reason);
    }
    json_decref(answer);
    json_decref(request);
    free(text);
    return result;
}

json_t *qmp_call(const Qmp *qmp, const char *command, json_t *arguments,
                 Buffer *error)
{
    return call(qmp, command, arguments, -1, error);
}

json_t *qmp_get(const Qmp *qmp, json_t *path, const char *property,
                Buffer *error)
{
    return qmp_call(qmp, "qom-get",
                    json_pack("{s:o, s:s}", "path", path, "property", property),
                    error);
}

bool qmp_give_fd(const Qmp *qmp, const char *name, int fd, Buffer *error)
{
    json_t *result =
        call(qmp, "getfd", json_pack("{s:s}", "fdname", name), fd, error);
    bool given = result;

    json_decref(result);
    return given;
}

json_t *qmp_device_path(int slot)
{
    return json_sprintf("/machine/peripheral/qnpu%d", slot);
}

bool qmp_is_plugged(const Qmp *qmp, int slot)
{
    Buffer error = { 0 };
    json_t *result = qmp_get(qmp, qmp_device_path(slot), "realized", &error);
    bool plugged = result;

    json_decref(result);
    buffer_free(&error);
    return plugged;
}
