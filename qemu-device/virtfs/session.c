/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Allows saving a guest that has a 9p export mounted:
 *
 *     -device qnpu-9p-session,fsdev=ID
 *
 * QEMU's server blocks migration because it does not save what the guest's
 * client relies on: the paths behind its fids, and the inode numbers that it
 * has been given. This device saves those. The files themselves stay on the
 * host.
 */

#include "qemu/osdep.h"
#include "hw/9pfs/virtio-9p.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "qemu/module.h"
#include "system/runstate.h"
#include "../pci/compat.h"

#define TYPE_QNPU_9P_SESSION "qnpu-9p-session"
OBJECT_DECLARE_SIMPLE_TYPE(Qnpu9pSession, QNPU_9P_SESSION)

/* The flags that are kept on reopening: none that create or truncate. */
#define LASTING_FLAGS \
    (O_ACCMODE | O_APPEND | O_NONBLOCK | O_DSYNC | O_SYNC | O_NOATIME)
#define MAX_AFFIX_BITS 63
#define MAX_PATH_SIZE 65536

struct Qnpu9pSession {
    DeviceState parent_obj;

    char *fsdev;
    bool allow_changed;
    VMChangeStateEntry *vm_state;
};

typedef struct Search {
    const char *fsdev;
    V9fsState *server;
} Search;

static int match_server(Object *obj, void *opaque)
{
    Search *search = opaque;

    if (object_dynamic_cast(obj, TYPE_VIRTIO_9P) && DEVICE(obj)->realized &&
        !g_strcmp0(VIRTIO_9P(obj)->state.fsconf.fsdev_id, search->fsdev)) {
        search->server = &VIRTIO_9P(obj)->state;
    }
    return !!search->server;
}

/* Looked up each time, since it can be unplugged. */
static V9fsState *find_server(const Qnpu9pSession *session, Error **errp)
{
    Search search = { .fsdev = session->fsdev };

    object_child_foreach_recursive(object_get_root(), match_server, &search);
    if (!search.server) {
        error_setg(errp, "no virtio-9p device has the fsdev '%s'",
                   session->fsdev ?: "");
    }
    return search.server;
}

/* A fid's path is "." or begins with "./". */
static char *host_path(const V9fsState *server, const V9fsFidState *fid)
{
    return g_build_filename(server->ctx.fs_root,
                            fid->path.data ? fid->path.data + 1 : "", NULL);
}

/* Whether its path still leads to the file that @fid has open. */
static bool stat_open_file(V9fsState *server, V9fsFidState *fid,
                           struct stat *status)
{
    struct stat held;

    if (!fid->path.data ||
        server->ops->lstat(&server->ctx, &fid->path, status) < 0) {
        return false;
    }
    /* The server closes files when it has too many. */
    return fid->fs.fd < 0 ||
           (!fstat(fid->fs.fd, &held) && held.st_dev == status->st_dev &&
            held.st_ino == status->st_ino);
}

static bool can_save(V9fsState *server, Error **errp)
{
    GHashTableIter iter;
    V9fsFidState *fid;
    struct stat status;

    g_hash_table_iter_init(&iter, server->fids);
    while (g_hash_table_iter_next(&iter, NULL, (gpointer *)&fid)) {
        g_autofree char *path = host_path(server, fid);

        if (fid->path.size > MAX_PATH_SIZE) {
            error_setg(errp, "the guest is using a path of over %d bytes",
                       MAX_PATH_SIZE);
            return false;
        }
        if (fid->fid_type == P9_FID_XATTR) {
            error_setg(errp, "the guest is using an extended attribute of %s",
                       path);
            return false;
        }
        if (fid->fid_type == P9_FID_FILE &&
            !stat_open_file(server, fid, &status)) {
            error_setg(errp,
                       "the guest has %s open, which has since been removed "
                       "or replaced",
                       path);
            return false;
        }
    }
    return true;
}

static uint64_t modified_ns(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * NANOSECONDS_PER_SECOND +
           status->st_mtim.tv_nsec;
}

static void put_fid(QEMUFile *f, V9fsState *server, V9fsFidState *fid)
{
    struct stat status = { 0 };

    qemu_put_be32(f, fid->fid);
    qemu_put_byte(f, fid->fid_type);
    qemu_put_be32(f, fid->uid);
    qemu_put_be32(f, fid->path.size);
    qemu_put_buffer(f, (uint8_t *)fid->path.data, fid->path.size);
    if (fid->fid_type == P9_FID_FILE) {
        stat_open_file(server, fid, &status);
        qemu_put_be32(f, fid->open_flags);
        qemu_put_be64(f, status.st_size);
        qemu_put_be64(f, modified_ns(&status));
    }
}

static bool damaged(Error **errp)
{
    error_setg(errp, "the saved state of a 9p export is damaged");
    return false;
}

/* The server's backend does not check that a path stays in the export. */
static bool is_confined(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);

    for (char **part = parts; *part; part++) {
        if (!**part || !strcmp(*part, "..")) {
            return false;
        }
    }
    return !g_strcmp0(parts[0], ".");
}

static bool get_path(QEMUFile *f, V9fsPath *path)
{
    uint32_t size = qemu_get_be32(f);

    if (!size || size > MAX_PATH_SIZE) {
        return !size;
    }
    path->size = size;
    path->data = g_malloc(path->size);
    return qemu_get_buffer(f, (uint8_t *)path->data, path->size) ==
               path->size &&
           strnlen(path->data, path->size) == path->size - 1 &&
           is_confined(path->data);
}

/*
 * A program, a library or a model is read page by page, so the guest would get
 * a mixture of two versions. A writer would overwrite what has been written
 * since.
 */
static bool reopen(QEMUFile *f, V9fsState *server, V9fsFidState *fid,
                   bool allow_changed, Error **errp)
{
    g_autofree char *path = host_path(server, fid);
    uint64_t size, modified;
    struct stat status;
    bool writes;

    fid->open_flags = qemu_get_be32(f) & LASTING_FLAGS;
    size = qemu_get_be64(f);
    modified = qemu_get_be64(f);
    writes = (fid->open_flags & O_ACCMODE) != O_RDONLY;
    if (qemu_file_get_error(f) || !fid->path.data ||
        (writes && server->ctx.export_flags & V9FS_RDONLY)) {
        return damaged(errp);
    }
    if (server->ops->open(&server->ctx, &fid->path, fid->open_flags, &fid->fs) <
            0 ||
        fstat(fid->fs.fd, &status) < 0) {
        error_setg_errno(errp, errno,
                         "cannot open %s, which the guest has open", path);
        return false;
    }
    if (total_open_fd < open_fd_hw) {
        total_open_fd++;
    } else {
        server->ops->close(&server->ctx, &fid->fs);
        fid->fs.fd = -1;
    }
    if (!(writes && allow_changed) &&
        (status.st_size != size || modified_ns(&status) != modified)) {
        error_setg(errp, "%s has changed, and the guest has it open%s", path,
                   writes ? " for writing; with allow-changed it writes on at "
                            "its old offset"
                          : "");
        return false;
    }
    return true;
}

/* The server opens a folder again by itself, at its next use. */
static bool get_fid(QEMUFile *f, V9fsState *server, bool allow_changed,
                    Error **errp)
{
    int32_t number = qemu_get_be32(f);
    int type = qemu_get_byte(f);
    V9fsFidState *fid;

    if (type > P9_FID_DIR ||
        g_hash_table_contains(server->fids, GINT_TO_POINTER(number))) {
        return damaged(errp);
    }
    fid = g_new0(V9fsFidState, 1);
    fid->fid = number;
    fid->fid_type = type;
    fid->uid = qemu_get_be32(f);
    v9fs_readdir_init(server->proto_version, &fid->fs.dir);
    v9fs_readdir_init(server->proto_version, &fid->fs_reclaim.dir);
    if (type == P9_FID_FILE) {
        fid->fs.fd = -1;
    }
    g_hash_table_insert(server->fids, GINT_TO_POINTER(number), fid);
    if (!get_path(f, &fid->path) || qemu_file_get_error(f)) {
        return damaged(errp);
    }
    return type != P9_FID_FILE || reopen(f, server, fid, allow_changed, errp);
}

/*
 * The tables of multidevs=remap. Each entry follows a byte that says which
 * table it is in, and its hash, because the server's hash functions are
 * private.
 */
enum {
    ENTRY_END,
    ENTRY_DEVICE,
    ENTRY_PREFIX,
    ENTRY_INODE,
};

static void put_entry(QEMUFile *f, int table, uint32_t hash, dev_t dev)
{
    qemu_put_byte(f, table);
    qemu_put_be32(f, hash);
    qemu_put_be64(f, dev);
}

static void put_device(void *opaque, uint32_t hash, void *f)
{
    const QpdEntry *entry = opaque;

    put_entry(f, ENTRY_DEVICE, hash, entry->dev);
    qemu_put_byte(f, entry->prefix_bits);
}

static void put_prefix(void *opaque, uint32_t hash, void *f)
{
    const QppEntry *entry = opaque;

    put_entry(f, ENTRY_PREFIX, hash, entry->dev);
    qemu_put_be16(f, entry->ino_prefix);
    qemu_put_be32(f, entry->qp_affix_index);
    qemu_put_be64(f, entry->qp_affix.value);
    qemu_put_byte(f, entry->qp_affix.bits);
}

static void put_inode(void *opaque, uint32_t hash, void *f)
{
    const QpfEntry *entry = opaque;

    put_entry(f, ENTRY_INODE, hash, entry->dev);
    qemu_put_be64(f, entry->ino);
    qemu_put_be64(f, entry->path);
}

static bool insert(struct qht *table, const void *entry, size_t size,
                   uint32_t hash)
{
    void *copy = g_memdup2(entry, size);

    if (!qht_insert(table, copy, hash, NULL)) {
        g_free(copy);
        return false;
    }
    return true;
}

static bool get_bits(QEMUFile *f, int *bits)
{
    *bits = qemu_get_byte(f);
    return *bits && *bits <= MAX_AFFIX_BITS;
}

static bool get_entry(QEMUFile *f, V9fsState *server, int table)
{
    uint32_t hash = qemu_get_be32(f);
    dev_t dev = qemu_get_be64(f);
    QpdEntry device = { .dev = dev };
    QppEntry prefix = { .dev = dev, .qp_affix.type = AffixType_Suffix };
    QpfEntry inode = { .dev = dev };

    switch (table) {
    case ENTRY_DEVICE:
        server->qp_ndevices++;
        return get_bits(f, &device.prefix_bits) &&
               insert(&server->qpd_table, &device, sizeof(device), hash);
    case ENTRY_PREFIX:
        prefix.ino_prefix = qemu_get_be16(f);
        prefix.qp_affix_index = qemu_get_be32(f);
        prefix.qp_affix.value = qemu_get_be64(f);
        return get_bits(f, &prefix.qp_affix.bits) &&
               insert(&server->qpp_table, &prefix, sizeof(prefix), hash);
    case ENTRY_INODE:
        inode.ino = qemu_get_be64(f);
        inode.path = qemu_get_be64(f);
        return insert(&server->qpf_table, &inode, sizeof(inode), hash);
    default:
        return false;
    }
}

static bool forget_entry(void *entry, uint32_t hash, void *opaque)
{
    g_free(entry);
    return true;
}

static bool get_tables(QEMUFile *f, V9fsState *server)
{
    qht_iter_remove(&server->qpd_table, forget_entry, NULL);
    qht_iter_remove(&server->qpp_table, forget_entry, NULL);
    qht_iter_remove(&server->qpf_table, forget_entry, NULL);
    server->qp_ndevices = 0;
    server->qp_affix_next = qemu_get_be16(f);
    server->qp_fullpath_next = qemu_get_be64(f);
    for (int table; (table = qemu_get_byte(f)) != ENTRY_END;) {
        if (!get_entry(f, server, table)) {
            return false;
        }
    }
    return !qemu_file_get_error(f);
}

static int put_session(QEMUFile *f, void *opaque, size_t size,
                       const VMStateField *field, JSONWriter *vmdesc)
{
    Error *err = NULL;
    V9fsState *server = find_server(opaque, &err);
    GHashTableIter iter;
    V9fsFidState *fid;

    if (!server || !can_save(server, &err)) {
        error_report_err(err);
        return -EINVAL;
    }
    qemu_put_byte(f, server->proto_version);
    qemu_put_be32(f, server->msize);
    qemu_put_be16(f, server->qp_affix_next);
    qemu_put_be64(f, server->qp_fullpath_next);
    qht_iter(&server->qpd_table, put_device, f);
    qht_iter(&server->qpp_table, put_prefix, f);
    qht_iter(&server->qpf_table, put_inode, f);
    qemu_put_byte(f, ENTRY_END);

    qemu_put_be32(f, g_hash_table_size(server->fids));
    g_hash_table_iter_init(&iter, server->fids);
    while (g_hash_table_iter_next(&iter, NULL, (gpointer *)&fid)) {
        put_fid(f, server, fid);
    }
    return 0;
}

/* The reset that comes before a load has left the server with no fids. */
static bool load(QEMUFile *f, V9fsState *server, bool allow_changed,
                 Error **errp)
{
    V9fsPath root = { .size = sizeof("."), .data = (char *)"." };

    server->proto_version = qemu_get_byte(f);
    server->msize = qemu_get_be32(f);
    /* Both are zero until the guest has mounted the export. */
    if (server->proto_version > V9FS_PROTO_2000L ||
        (server->proto_version && server->msize < P9_MIN_MSIZE) ||
        server->msize > server->transport->msize_limit(server) ||
        !get_tables(f, server)) {
        return damaged(errp);
    }
    /* This keeps ".." inside the export, so do not load it from the stream. */
    if (server->ops->lstat(&server->ctx, &root, &server->root_st) < 0) {
        error_setg_errno(errp, errno, "cannot find %s", server->ctx.fs_root);
        return false;
    }
    for (uint32_t left = qemu_get_be32(f); left; left--) {
        if (!get_fid(f, server, allow_changed, errp)) {
            return false;
        }
    }
    return true;
}

static int get_session(QEMUFile *f, void *opaque, size_t size,
                       const VMStateField *field)
{
    Error *err = NULL;
    Qnpu9pSession *session = opaque;
    V9fsState *server = find_server(session, &err);

    if (!server || !load(f, server, session->allow_changed, &err)) {
        error_report_err(err);
        return -EINVAL;
    }
    return 0;
}

static const VMStateInfo session_info = {
    .name = "9p session",
    .get = get_session,
    .put = put_session,
};

static const VMStateDescription vmstate_session = {
    .name = TYPE_QNPU_9P_SESSION,
    .version_id = 1,
    .minimum_version_id = 1,
    .fields =
        (const VMStateField[]){
            { .name = "session", .info = &session_info, .flags = VMS_SINGLE },
            VMSTATE_END_OF_LIST(),
        },
};

/*
 * A request is a coroutine, and cannot be saved. With the lowest priority this
 * runs after virtio has stopped taking new ones.
 */
static void finish_requests(void *opaque, bool running, RunState state)
{
    V9fsState *server = find_server(opaque, NULL);

    while (!running && server && !QLIST_EMPTY(&server->active_list)) {
        aio_poll(qemu_get_aio_context(), true);
    }
}

static void session_realize(DeviceState *dev, Error **errp)
{
    Qnpu9pSession *session = QNPU_9P_SESSION(dev);
    V9fsState *server = find_server(session, errp);

    if (!server) {
        return;
    }
    if (!(server->ctx.export_flags & V9FS_PATHNAME_FSCONTEXT) ||
        server->migration_blocker) {
        error_setg(errp,
                   "the fsdev '%s' is not local, or has a session already",
                   session->fsdev);
        return;
    }
    /*
     * At a mount, the server adds a migration blocker unless it already has
     * one, and it drops the blocker together with the root's fid. So give it a
     * dummy that is never registered and belongs to no fid.
     */
    error_setg(&server->migration_blocker, "not a blocker");
    server->root_fid = -1;
    session->vm_state = qemu_add_vm_change_state_handler(finish_requests, dev);
}

static void session_unrealize(DeviceState *dev)
{
    qemu_del_vm_change_state_handler(QNPU_9P_SESSION(dev)->vm_state);
}

static void set_fsdev(Object *obj, const char *id, Error **errp)
{
    if (DEVICE(obj)->realized) {
        error_setg(errp, "'fsdev' cannot change once the device is in use");
        return;
    }
    g_free(QNPU_9P_SESSION(obj)->fsdev);
    QNPU_9P_SESSION(obj)->fsdev = g_strdup(id);
}

static void set_allow_changed(Object *obj, bool value, Error **errp)
{
    QNPU_9P_SESSION(obj)->allow_changed = value;
}

/* A failed migration reports its reason only on QEMU's stderr. */
static bool get_can_save(Object *obj, Error **errp)
{
    V9fsState *server = find_server(QNPU_9P_SESSION(obj), errp);

    if (runstate_is_running() && server) {
        error_setg(errp, "the VM is running");
        return false;
    }
    return server && can_save(server, errp);
}

static void session_finalize(Object *obj)
{
    g_free(QNPU_9P_SESSION(obj)->fsdev);
}

static void session_class_init(ObjectClass *klass, QnpuClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->realize = session_realize;
    dc->unrealize = session_unrealize;
    dc->vmsd = &vmstate_session;
    dc->hotpluggable = false;
    dc->desc = "saves the guest's session with a 9p export";
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    object_class_property_add_str(klass, "fsdev", NULL, set_fsdev);
    object_class_property_set_description(klass, "fsdev",
                                          "the export, by its id");
    object_class_property_add_bool(klass, "allow-changed", NULL,
                                   set_allow_changed);
    object_class_property_set_description(
        klass, "allow-changed",
        "load even if a file that is open for writing has changed");
    object_class_property_add_bool(klass, "can-save", get_can_save, NULL);
    object_class_property_set_description(
        klass, "can-save", "true, or an error that says what is in the way");
}

static const TypeInfo session_types[] = {
    {
        .name = TYPE_QNPU_9P_SESSION,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(Qnpu9pSession),
        .instance_finalize = session_finalize,
        .class_init = session_class_init,
    },
};

DEFINE_TYPES(session_types)
