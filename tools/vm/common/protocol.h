/* SPDX-License-Identifier: MIT */
/*
 * The messages between the three parts of accel-vm.
 *
 *   client --socket-- supervisor --virtio-serial-- agent (the guest's init)
 *
 * Each client is one session, whose messages the supervisor relays. A payload
 * is a list of NUL-terminated words, unless noted. All parts come from one
 * build, except that a snapshot brings its own agent: add only at the ends of
 * these lists, or change the snapshot's version.
 */
#ifndef VM_PROTOCOL_H
#define VM_PROTOCOL_H

typedef enum MessageType {
    /* Streams, in both directions. */
    MSG_DATA, /* bytes */
    MSG_END,  /* the sender has no more */
    MSG_ACK,  /* the count of bytes that the receiver has passed on */
    MSG_STOP, /* the receiver's reader is gone */

    /* To the agent. */
    MSG_RUN,     /* see RunWord */
    MSG_CONNECT, /* a TCP port, to connect to streams 0 and 1 */
    MSG_SIGNAL,  /* its number */
    MSG_RESIZE,  /* rows, columns */
    MSG_TASK,    /* "shutdown", "unplug" SLOT or "await" SLOT; gets a reply */
    MSG_HANGUP,  /* the session's client is gone */
    MSG_CLOCK,   /* the host's time: seconds, nanoseconds */

    /* From the agent. */
    MSG_READY,  /* it has booted; the supervisor greets each client with it */
    MSG_FAILED, /* why it cannot go on */
    MSG_EXITED, /* the command's exit status */

    /* To the supervisor. The guest may send only the first. */
    MSG_REQUEST,  /* verb, device, argument; gets a reply */
    MSG_DESCRIBE, /* gets a reply: the VM as JSON */
    MSG_FINISH,   /* the command has ended; gets MSG_FINAL_STATUS */
    MSG_SHUTDOWN, /* gets MSG_FINAL_STATUS */

    /* From the supervisor. */
    MSG_LOG,          /* bytes from QEMU or the console */
    MSG_FINAL_STATUS, /* status (if not 0, it replaces the command's), text */

    MSG_REPLY, /* status, text */

    /* To the supervisor. Each gets a reply. */
    MSG_SAVE, /* see SaveWord */
    /*
     * The number of a restored command, or 0. The reply's text is its modes,
     * and the agent then gets this in the command's session.
     */
    MSG_ATTACH,

    /*
     * To the agent, which replies and then stays idle until the next message.
     * That keeps the channel empty while the VM is saved.
     */
    MSG_FREEZE,
    MSG_RESTORED, /* the sessions that are to wait for a MSG_ATTACH */

    MSG_LOADING, /* from the agent: the module whose init it is about to run */
} MessageType;

typedef enum RunWord {
    RUN_MODES, /* a FileMode for each of descriptors 0 to 2 */
    RUN_DIRECTORY,
    RUN_UMASK,
    RUN_ROWS,
    RUN_COLUMNS,
    RUN_ARGC,
    RUN_ARGV, /* the arguments, and then the environment */
} RunWord;

typedef enum SaveWord {
    SAVE_PATH,
    SAVE_STOP, /* 1 if the VM is to end once it is saved */
} SaveWord;

typedef enum FileMode {
    FILE_CLOSED = 'c',
    FILE_PIPE = 'p',
    FILE_TERMINAL = 't',
    FILE_AS_STDOUT = '1',
} FileMode;

/* Streams 0 to 2 serve those descriptors. One more has a terminal's output. */
enum {
    STREAM_TERMINAL = 3,
    STREAM_COUNT,
};

/* The supervisor's session numbers are below this; the agent's start here. */
#define FIRST_GUEST_SESSION 0x80000000U

/* In the initramfs: words that come in pairs, a key and then a value. */
#define BOOT_CONFIG "config"
#define BOOT_MODULE "module"   /* load this file; its name is the module's */
#define BOOT_DRIVER "driver"   /* likewise, and it is the module under test */
#define BOOT_MODULES "modules" /* the host's folder for /lib/modules */
#define BOOT_SCRATCH "scratch" /* a folder whose changes are discarded */
#define BOOT_SHARE "share"     /* a writable folder; the Nth has tag shareN */
#define BOOT_SERVED "served"   /* the served folder with the next share */
#define BOOT_READ_ONLY "read-only" /* a folder inside a writable one */
#define BOOT_CAPACITY "capacity"   /* how many files a file server can hold */
#define BOOT_HOSTNAME "hostname"
#define BOOT_STRICT "strict" /* check the driver's unloading at shutdown */

#define GUEST_DIRECTORY "/run/qnpu"
#define GUEST_CONTROL GUEST_DIRECTORY "/control"
#define GUEST_DRIVER GUEST_DIRECTORY "/qnpu.ko"

#endif
