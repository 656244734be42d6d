/* SPDX-License-Identifier: MIT */
/* The guest's event loop: it serves the host's sessions and reaps orphans. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "guest.h"

typedef struct Session {
    LIST_ENTRY(Session) entry;
    Streams streams;
    Command command;
    Link local;   /* to a task's process, or to an accel-vm in the guest */
    int status;   /* the command's, or -1 */
    bool waiting; /* it has been restored, and has no client yet */
} Session;

typedef struct Agent {
    const Boot *boot;
    Link *host;
    LIST_HEAD(, Session) sessions;
    uint32_t requests;
    bool has_run;
    bool frozen;
    int children;
    int control;
} Agent;

static Session *find_session(Agent *agent, uint32_t id)
{
    Session *session;

    LIST_FOREACH(session, &agent->sessions, entry)
    {
        if (session->streams.session == id) {
            break;
        }
    }
    return session;
}

static Session *open_session(Agent *agent, uint32_t id)
{
    Session *session = allocated(calloc(1, sizeof(*session)));

    streams_init(&session->streams, agent->host, id);
    session->command.terminal = -1;
    session->local.fd = -1;
    session->status = -1;
    LIST_INSERT_HEAD(&agent->sessions, session, entry);
    return session;
}

static void close_session(Session *session)
{
    command_signal(&session->command, SIGKILL);
    close_fd(&session->command.terminal);
    streams_close(&session->streams);
    link_close(&session->local);
    LIST_REMOVE(session, entry);
    free(session);
}

static void start_command(Agent *agent, const Message *run)
{
    Session *session = open_session(agent, run->session);

    /* The host's files may have changed since the last command cached them. */
    if (agent->has_run) {
        file_cache_forget();
    }
    agent->has_run = true;
    command_start(&session->command, &session->streams, run);
}

/* If the connection is refused, its streams end at once. */
static void start_connection(Agent *agent, const Message *message)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(message_number(message, 0)),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    Session *session = open_session(agent, message->session);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (fd < 0) {
        die("cannot make a socket in the guest: %m");
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    (void)connect(fd, (struct sockaddr *)&address, sizeof(address));
    streams_receive_to(&session->streams, 0, dup(fd));
    streams_send_from(&session->streams, 1, fd);
}

static void start_task(Agent *agent, const Message *task)
{
    int ends[2];
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || (pid = fork()) < 0) {
        die("cannot start a process in the guest: %m");
    }
    if (pid == 0) {
        Buffer text = { 0 };
        Link link;
        int status;

        close_others(&ends[1], 1);
        link_open(&link, ends[1]);
        status = task_run(agent->boot, task, &text);
        link_send_status(&link, MSG_REPLY, 0, status, buffer_data(&text));
        link_flush(&link, NO_DEADLINE);
        _exit(0);
    }
    close(ends[1]);
    link_open(&open_session(agent, task->session)->local, ends[0]);
}

static void report_status(Session *session)
{
    if (session->status >= 0 && !session->waiting) {
        link_send_status(session->streams.link, MSG_EXITED,
                         session->streams.session, session->status, "");
    }
}

static bool is_listed(const Message *message, uint32_t id)
{
    for (size_t i = 0; *message_word(message, i); i++) {
        if ((uint32_t)message_number(message, i) == id) {
            return true;
        }
    }
    return false;
}

/* The clients of the saved VM are not connected to the restored one. */
static void resume_restored(Agent *agent, const Message *restored)
{
    for (Session *next, *session = LIST_FIRST(&agent->sessions); session;
         session = next) {
        next = LIST_NEXT(session, entry);
        session->waiting = true;
        if (!is_listed(restored, session->streams.session)) {
            close_session(session);
        }
    }
    file_cache_forget();
    link_send_words(agent->host, MSG_READY, 0, NULL);
}

static void handle_in_session(Session *session, const Message *message)
{
    switch (message->type) {
    case MSG_SIGNAL:
        command_signal(&session->command, message_number(message, 0));
        break;
    case MSG_RESIZE:
        command_resize(&session->command, message_number(message, 0),
                       message_number(message, 1));
        break;
    case MSG_REPLY:
        link_send(&session->local, message);
        break;
    case MSG_ATTACH:
        session->waiting = false;
        streams_greet(&session->streams);
        report_status(session);
        break;
    case MSG_HANGUP:
        close_session(session);
        break;
    default:
        streams_handle(&session->streams, message);
    }
}

static void handle_host(Agent *agent, const Message *message)
{
    Session *session = find_session(agent, message->session);

    agent->frozen = message->type == MSG_FREEZE;
    if (agent->frozen) {
        /* The file servers would have to save each cached name. */
        file_cache_forget();
        link_send_status(agent->host, MSG_REPLY, message->session, 0, "");
    } else if (message->type == MSG_RESTORED) {
        resume_restored(agent, message);
    } else if (message->type == MSG_CLOCK) {
        struct timespec now = { strtol(message_word(message, 0), NULL, 10),
                                message_number(message, 1) };

        clock_settime(CLOCK_REALTIME, &now);
    } else if (session) {
        handle_in_session(session, message);
    } else if (message->type == MSG_RUN) {
        start_command(agent, message);
    } else if (message->type == MSG_CONNECT) {
        start_connection(agent, message);
    } else if (message->type == MSG_TASK) {
        start_task(agent, message);
    }
}

static void reap_children(Agent *agent)
{
    struct signalfd_siginfo info;
    Session *session;
    int status;
    pid_t pid;

    while (read(agent->children, &info, sizeof(info)) > 0) {
    }
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        LIST_FOREACH(session, &agent->sessions, entry)
        {
            if (session->command.pid != pid) {
                continue;
            }
            session->command.pid = 0;
            streams_drain(&session->streams);
            session->status = WIFEXITED(status)
                                  ? WEXITSTATUS(status)
                                  : STATUS_SIGNAL + WTERMSIG(status);
            report_status(session);
        }
    }
}

static void serve_session(Agent *agent, Session *session, const Poller *poller)
{
    uint32_t id = session->streams.session;
    Message message;

    if (session->waiting) {
        return;
    }
    streams_pump(&session->streams, poller);
    link_read(&session->local, poller);
    while (link_next(&session->local, &message)) {
        if (message.type ==
            (id < FIRST_GUEST_SESSION ? MSG_REPLY : MSG_REQUEST)) {
            message.session = id;
            link_send(agent->host, &message);
        }
    }
    if (id >= FIRST_GUEST_SESSION && session->local.fd < 0) {
        close_session(session);
    }
}

static void accept_request(Agent *agent)
{
    int fd = accept(agent->control, NULL, NULL);

    if (fd >= 0) {
        uint32_t id = FIRST_GUEST_SESSION | agent->requests++;

        link_open(&open_session(agent, id)->local, fd);
    }
}

static void open_sources(Agent *agent)
{
    struct sockaddr_un address = { AF_UNIX, GUEST_CONTROL };
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    agent->children = signalfd(-1, &signals, SFD_NONBLOCK);
    agent->control = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (agent->children < 0 ||
        bind(agent->control, (struct sockaddr *)&address, sizeof(address)) <
            0 ||
        chmod(GUEST_CONTROL, 0600) < 0 ||
        listen(agent->control, SOMAXCONN) < 0) {
        die("cannot start the guest's agent: %m");
    }
}

void agent_run(Link *host, const Boot *boot)
{
    Agent agent = { .boot = boot, .host = host };
    Poller poller = { 0 };

    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ MAX_FILES, MAX_FILES });
    /* Bit 2 stops the kernel from logging each later use. */
    write_file("/proc/sys/vm/drop_caches", "4");
    /* A scan in the background would stall the command for seconds. */
    write_file(KMEMLEAK, "scan=off");
    open_sources(&agent);
    link_send_words(host, MSG_READY, 0, NULL);

    while (host->fd >= 0) {
        Session *session, *next;
        Message message;

        poller_reset(&poller);
        poller_add(&poller, agent.children, POLLIN);
        poller_add(&poller, agent.control, POLLIN);
        link_watch(host, &poller);
        LIST_FOREACH(session, &agent.sessions, entry)
        {
            if (!session->waiting) {
                streams_watch(&session->streams, &poller);
            }
            link_watch(&session->local, &poller);
        }
        poller_wait(&poller, file_cache_trim(boot->capacity));

        link_read(host, &poller);
        while (agent.frozen ? link_wait(host, &message, NO_DEADLINE)
                            : link_next(host, &message)) {
            handle_host(&agent, &message);
        }
        if (poller_ready(&poller, agent.children)) {
            reap_children(&agent);
        }
        if (poller_ready(&poller, agent.control)) {
            accept_request(&agent);
        }
        for (session = LIST_FIRST(&agent.sessions); session; session = next) {
            next = LIST_NEXT(session, entry);
            serve_session(&agent, session, &poller);
        }
    }
    die("the guest lost its channel to the host");
}
