/* SPDX-License-Identifier: MIT */
/* Which of the host's folders the guest may write, and where the writes go. */
#include "folders.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../common/protocol.h"

/* If two rules name the same folder, the later role in this list wins. */
typedef enum Role {
    ROLE_HOME,
    ROLE_OUR_CACHE,
    ROLE_USER_CACHE,
    ROLE_TEMPORARY,
    ROLE_WORK,
    ROLE_SCRATCH,
    ROLE_SHARE,
} Role;

typedef enum Access {
    READ_ONLY,
    WRITABLE,
    WRITABLE_CACHED,
    THROWN_AWAY,
} Access;

typedef struct Folder {
    char *path;
    Role role;
    Access access;
} Folder;

typedef struct Plan {
    Folder folders[MAX_EXPORTS + MAX_SHARES + 1];
    size_t count;
} Plan;

char *folders_resolve(const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    struct stat status;

    if (real && (stat(real, &status) < 0 || !S_ISDIR(status.st_mode))) {
        free(real);
        return NULL;
    }
    return real;
}

bool folders_name_is_utf8(const char *path)
{
    json_t *text = json_string(path);
    bool valid = text;

    json_decref(text);
    return valid;
}

static bool is_within(const char *path, const char *folder)
{
    return starts_with(path, folder) &&
           (path[strlen(folder)] == '/' || !path[strlen(folder)]);
}

/* A mount on one of these would hide the guest's own essential files. */
static bool can_mount_on(const char *path)
{
    return strcmp(path, "/") != 0 && strcmp(path, "/run") != 0 &&
           !is_within(path, "/proc") && !is_within(path, "/sys") &&
           (!is_within(path, "/dev") || is_within(path, "/dev/shm"));
}

/* Returns why the folder cannot have a rule, or NULL. */
static const char *add_folder(Plan *plan, const char *path, Role role)
{
    char *real = folders_resolve(path);

    if (!real) {
        return "no such folder";
    }
    if (!can_mount_on(real)) {
        free(real);
        return "the guest has its own";
    }
    for (size_t i = 0; i < plan->count; i++) {
        Folder *same = &plan->folders[i];

        if (strcmp(same->path, real) == 0) {
            free(real);
            same->role = role > same->role ? role : same->role;
            return NULL;
        }
    }
    plan->folders[plan->count++] = (Folder){ .path = real, .role = role };
    return NULL;
}

static void add_chosen(Plan *plan, const char *option, const Words *paths,
                       Role role)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *refusal = add_folder(plan, paths->items[i], role);

        if (refusal) {
            misuse("%s %s: %s", option, paths->items[i], refusal);
        }
    }
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static bool has_role(const Plan *plan, Role role)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->folders[i].role == role) {
            return true;
        }
    }
    return false;
}

static void add_home(Plan *plan)
{
    const char *home = variable("HOME"), *xdg = variable("XDG_CACHE_HOME");
    char *cache = xdg    ? xasprintf("%s", xdg)
                  : home ? xasprintf("%s/.cache", home)
                         : NULL;
    char *ours = cache ? xasprintf("%s/qnpu", cache) : NULL;

    add_folder(plan, home, ROLE_HOME);
    /* Create it here: the guest cannot, since the home folder is read-only. */
    if (cache && (xdg || has_role(plan, ROLE_HOME))) {
        mkdir(cache, 0700);
    }
    add_folder(plan, variable("QNPU_CACHE") ? variable("QNPU_CACHE") : ours,
               ROLE_OUR_CACHE);
    add_folder(plan, cache, ROLE_USER_CACHE);
    free(cache);
    free(ours);
}

static int compare_folders(const void *a, const void *b)
{
    return strcmp(((const Folder *)a)->path, ((const Folder *)b)->path);
}

/* The nearest ancestor folder that has a rule, or NULL. */
static const Folder *find_outer(const Plan *plan, const Folder *folder)
{
    for (const Folder *outer = folder; outer-- > plan->folders;) {
        if (is_within(folder->path, outer->path)) {
            return outer;
        }
    }
    return NULL;
}

/* A folder that the user chose overrides the default folders inside it. */
static Access choose_access(const Plan *plan, const Folder *folder)
{
    const Folder *chosen = folder;

    if (folder->role == ROLE_OUR_CACHE) {
        return WRITABLE_CACHED;
    }
    while (chosen && chosen->role < ROLE_WORK) {
        chosen = find_outer(plan, chosen);
    }
    if (chosen && chosen->role == ROLE_SCRATCH) {
        return THROWN_AWAY;
    }
    /* A home that lies in /tmp is read-only too. */
    return folder->role == ROLE_HOME && !chosen ? READ_ONLY : WRITABLE;
}

static void add_export(Initramfs *initramfs, Exports *exports,
                       const Folder *folder)
{
    char *served = xasprintf("%s", folder->path);

    /* In that case the guest mounts only a subfolder of the served folder. */
    while (!folders_name_is_utf8(served)) {
        *strrchr(served, '/') = '\0';
    }
    initramfs_set(initramfs, BOOT_SERVED, served);
    initramfs_set(initramfs, BOOT_SHARE, folder->path);
    if (folder->access == WRITABLE_CACHED) {
        exports->cached |= 1L << exports->folders.count;
    }
    words_add(&exports->folders, "%s", *served ? served : "/");
    free(served);
}

void folders_plan(const Options *options, Initramfs *initramfs,
                  Exports *exports)
{
    char *here = realpath(".", NULL);
    Plan plan = { 0 };

    if (!here) {
        die("cannot find the working directory: %m");
    }
    add_folder(&plan, "/tmp", ROLE_TEMPORARY);
    add_folder(&plan, "/var/tmp", ROLE_TEMPORARY);
    add_folder(&plan, variable("TMPDIR"), ROLE_TEMPORARY);
    add_folder(&plan, here, ROLE_WORK);
    add_chosen(&plan, "--scratch", &options->scratch, ROLE_SCRATCH);
    add_chosen(&plan, "--share", &options->shares, ROLE_SHARE);
    add_home(&plan);
    /* This puts a folder before those inside it, as mounting needs. */
    qsort(plan.folders, plan.count, sizeof(Folder), compare_folders);

    exports->virtiofs = true;
    for (Folder *each = plan.folders; each < plan.folders + plan.count;
         each++) {
        const Folder *outer = find_outer(&plan, each);

        each->access = choose_access(&plan, each);
        /* A second mount would only stop renames and links between the two. */
        if (each->access == (outer ? outer->access : READ_ONLY)) {
            continue;
        }
        if (each->access == READ_ONLY) {
            initramfs_set(initramfs, BOOT_READ_ONLY, each->path);
        } else if (each->access == THROWN_AWAY) {
            initramfs_add_module(initramfs, "overlay");
            initramfs_set(initramfs, BOOT_SCRATCH, each->path);
        } else {
            add_export(initramfs, exports, each);
        }
    }
    for (size_t i = 0; i < plan.count; i++) {
        free(plan.folders[i].path);
    }
    free(here);
}
