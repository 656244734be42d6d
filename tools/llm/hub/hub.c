/* SPDX-License-Identifier: MIT */
/*
 * From a model's name to a folder that holds its files.
 *
 * The cache is huggingface_hub's. In CACHE/models--OWNER--NAME:
 *
 *     blobs/HASH               contents
 *     snapshots/COMMIT/FILE    a link to a blob
 *     .no_exist/COMMIT/FILE    a file that the commit is known to lack
 *     refs/REVISION            a commit
 *     trees/COMMIT.json        all files of the commit; we only read this
 *
 * Each is written only after what it points to, so an interrupted update leaves
 * the earlier revision in use.
 */
#include "hub/hub.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "hub/blob.h"
#include "hub/retry.h"
#include "model/checkpoint.h"
#include "model/config.h"
#include "model/files.h"
#include "util/file.h"

enum {
    MAX_NAME_SIZE = 200
};

/* A model may lack these, but if it has them they change its output. */
static const char *const optional_files[] = {
    ADAPTER_FILE,        GENERATION_FILE,   TOKENIZER_CONFIG_FILE,
    SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE,
};

/*
 * A cached snapshot is complete only if it has these or is known to lack them.
 * Few models have the other optional files, and a download of a whole
 * repository leaves no record that they are absent.
 */
static const char *const usual_files[] = { GENERATION_FILE,
                                           TOKENIZER_CONFIG_FILE };

typedef struct Repo {
    const char *name;
    const char *revision;
    HubSettings settings;
    char *cache_name; /* models--OWNER--NAME */
    char *folder;
    char *commit;   /* NULL until known */
    char *snapshot; /* set with `commit` */
    Http *http;
    bool unreachable; /* the last request got no answer */
    /* The first missing file, if the snapshot lacks only optional ones. */
    const char *unknown_file;
} Repo;

static bool is_hex(const char *text, size_t digits)
{
    return strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

static bool is_repo_name(const char *name)
{
    if (strchr(name, '/') != strrchr(name, '/') || strstr(name, "--") ||
        strlen(name) > MAX_NAME_SIZE || name[0] == '.' ||
        !is_inner_path(name)) {
        return false;
    }
    for (const char *c = name; *c; c++) {
        if (!isalnum((unsigned char)*c) && !strchr("-_./", *c)) {
            return false;
        }
    }
    return true;
}

static char *url_escape(const char *text, const char *kept)
{
    char *escaped = xcalloc(strlen(text) + 1, 3), *end = escaped;

    for (const char *c = text; *c; c++) {
        if (isalnum((unsigned char)*c) || strchr(kept, *c)) {
            *end++ = *c;
        } else {
            end += snprintf(end, 4, "%%%02X", (unsigned char)*c);
        }
    }
    return escaped;
}

static char *file_url(const Repo *repo, const char *file)
{
    g_autofree char *revision =
        url_escape(repo->commit ? repo->commit : repo->revision, "-_.");
    g_autofree char *path = url_escape(file, "-_./");

    return g_strdup_printf("%s/%s/resolve/%s/%s", repo->settings.endpoint,
                           repo->name, revision, path);
}

static char *snapshot_folder(const Repo *repo, const char *commit)
{
    return g_strdup_printf("%s/snapshots/%s", repo->folder, commit);
}

static bool has_weights(const char *folder)
{
    json_auto_t *shards = NULL;
    const char *shard;
    json_t *unused;
    Error ignored;

    if (file_exists(folder, WEIGHTS_FILE)) {
        return true;
    }
    shards = checkpoint_list_shards(folder, &ignored);
    json_object_foreach(shards, shard, unused)
    {
        if (!file_exists(folder, shard)) {
            return false;
        }
    }
    return shards != NULL;
}

static bool is_known_absent(const Repo *repo, const char *commit,
                            const char *file)
{
    g_autofree char *markers =
        g_strdup_printf("%s/.no_exist/%s", repo->folder, commit);
    g_autofree char *path =
        g_strdup_printf("%s/trees/%s.json", repo->folder, commit);
    json_auto_t *tree = NULL;
    const json_t *files;
    Error ignored;

    if (file_exists(markers, file)) {
        return true;
    }
    tree = json_read_object(path, 0, &ignored);
    files = field(tree, "files");
    return json_integer_value(field(tree, "format_version")) == 1 &&
           field(files, CONFIG_FILE) && !field(files, file);
}

/* The revision's snapshot, if the cache has every file that a model needs. */
static char *cached_snapshot(Repo *repo)
{
    g_autofree char *ref =
        g_strdup_printf("%s/refs/%s", repo->folder, repo->revision);
    g_autofree char *folder = NULL;
    g_autoptr(GString) commit = g_string_new(NULL);
    Error ignored;

    if (is_hex(repo->revision, SHA1_DIGITS)) {
        g_string_append(commit, repo->revision);
    } else if (!file_read(ref, MAX_NAME_SIZE, commit, &ignored)) {
        return NULL;
    }
    g_string_truncate(commit, SHA1_DIGITS);
    if (!is_hex(commit->str, SHA1_DIGITS)) {
        return NULL;
    }
    folder = snapshot_folder(repo, commit->str);
    if (!file_exists(folder, CONFIG_FILE) ||
        !file_exists(folder, TOKENIZER_FILE) || !has_weights(folder)) {
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(usual_files); i++) {
        if (!file_exists(folder, usual_files[i]) &&
            !is_known_absent(repo, commit->str, usual_files[i])) {
            repo->unknown_file = usual_files[i];
            return NULL;
        }
    }
    repo->unknown_file = NULL;
    return g_strdup(folder);
}

static bool explain_refusal(Repo *repo, const char *file, Error *err)
{
    long status = http_status(repo->http);
    const char *header = http_header(repo->http, "X-Error-Code");
    const char *code = header ? header : "";
    const char *access =
        repo->settings.token
            ? "check that your token gives access to it"
            : "set HF_TOKEN to a token that gives access to it";

    if (streq(code, "RevisionNotFound")) {
        return fail(err, "it has no revision \"%s\"", repo->revision);
    }
    if (streq(code, "GatedRepo")) {
        return fail(err, "it is gated; accept its terms at %s/%s, and %s",
                    repo->settings.endpoint, repo->name, access);
    }
    if (streq(code, "EntryNotFound") ||
        (status == HTTP_NOT_FOUND && repo->commit)) {
        return fail(err, "it has no %s", file);
    }
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN ||
        status == HTTP_NOT_FOUND) {
        return fail(err,
                    "it is not a folder, and %s offers no such model "
                    "(HTTP status %ld); if it is private, %s",
                    repo->settings.endpoint, status, access);
    }
    return fail(err, "%s answered with HTTP status %ld for %s",
                repo->settings.endpoint, status, file);
}

/* The first response pins the commit, so that all files are of one revision. */
static bool pin_commit(Repo *repo, Error *err)
{
    const char *commit = http_header(repo->http, "X-Repo-Commit");

    if (repo->commit) {
        return true;
    }
    if (!commit || !is_hex(commit, SHA1_DIGITS)) {
        return fail(err,
                    "the answer of %s names no commit, so it is not from "
                    "a model hub",
                    repo->settings.endpoint);
    }
    repo->commit = g_strdup(commit);
    repo->snapshot = snapshot_folder(repo, commit);
    return true;
}

/* For a Git LFS file, the first of the two headers takes precedence. */
static const char *linked_header(Http *http, const char *linked,
                                 const char *plain)
{
    const char *value = http_header(http, linked);

    value = value ? value : http_header(http, plain);
    return value ? value : "";
}

static char *announced_hash(Http *http)
{
    const char *etag = linked_header(http, "X-Linked-Etag", "ETag");

    etag += strspn(etag, "W/\"");
    return g_strdup_printf("%.*s", (int)strcspn(etag, "\""), etag);
}

static bool announced_size(Http *http, uint64_t *size)
{
    const char *text = linked_header(http, "X-Linked-Size", "Content-Length");
    char *end;

    *size = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && *size <= INT64_MAX;
}

static bool link_into_snapshot(const Repo *repo, const char *file,
                               const char *hash, Error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s", repo->snapshot, file);
    g_autoptr(GString) target = g_string_new(NULL);

    for (const char *c = file; (c = strchr(c, '/')); c++) {
        g_string_append(target, "../");
    }
    g_string_append(target, "../../blobs/");
    g_string_append(target, hash);
    return file_make_parents(path, err) &&
           file_replace_with_link(path, target->str, err);
}

/* Downloads the file that the latest response describes. */
static bool store_file(Repo *repo, const char *file, Error *err)
{
    g_autofree char *hash = announced_hash(repo->http);
    g_autofree char *url = file_url(repo, file);
    g_autofree char *path = g_strdup_printf("%s/blobs/%s", repo->folder, hash);
    g_autofree char *lock_path = g_strdup_printf(
        "%s/.locks/%s/%s.lock", repo->settings.cache, repo->cache_name, hash);
    Blob blob = { file, url, path, lock_path, 0, hash };

    if (!(is_hex(hash, SHA1_DIGITS) || is_hex(hash, SHA256_DIGITS)) ||
        !announced_size(repo->http, &blob.size)) {
        return fail(err,
                    "%s gives no size and checksum for %s, so it cannot "
                    "be verified",
                    repo->settings.endpoint, file);
    }
    return blob_fetch(repo->http, &blob, err) &&
           link_into_snapshot(repo, file, hash, err);
}

static bool write_entry(const Repo *repo, const char *kind, const char *name,
                        const char *contents, Error *err)
{
    g_autofree char *path =
        g_strdup_printf("%s/%s/%s", repo->folder, kind, name);

    return file_make_parents(path, err) &&
           file_replace(path, span_of(contents), err);
}

/* Requests the file's metadata, and retries after transient errors. */
static bool describe_file(Repo *repo, const char *file, Error *err)
{
    g_autofree char *url = file_url(repo, file);
    unsigned retries = 0;

    do {
        if (!http_head(repo->http, url, err)) {
            error_prepend(err, "cannot reach %s", repo->settings.endpoint);
        } else if (http_may_recover(repo->http)) {
            explain_refusal(repo, file, err);
        } else {
            return true;
        }
    } while (retry_after_pause(repo->http, &retries, err));
    repo->unreachable = true;
    return false;
}

static bool fetch_file(Repo *repo, const char *file, bool required, Error *err)
{
    if (!describe_file(repo, file, err)) {
        return false;
    }
    if (!required && http_status(repo->http) == HTTP_NOT_FOUND) {
        g_autofree char *name = g_strdup_printf("%s/%s", repo->commit, file);

        return write_entry(repo, ".no_exist", name, "", err);
    }
    if (http_status(repo->http) >= HTTP_BAD_REQUEST) {
        return explain_refusal(repo, file, err);
    }
    return pin_commit(repo, err) && store_file(repo, file, err);
}

static bool fetch_weights(Repo *repo, Error *err)
{
    json_auto_t *shards = NULL;
    const char *shard;
    json_t *unused;

    if (!fetch_file(repo, WEIGHTS_FILE, false, err)) {
        return false;
    }
    if (file_exists(repo->snapshot, WEIGHTS_FILE)) {
        return true;
    }
    if (!fetch_file(repo, INDEX_FILE, false, err)) {
        return false;
    }
    if (!file_exists(repo->snapshot, INDEX_FILE)) {
        return fail(err, NO_WEIGHTS_MESSAGE);
    }
    shards = checkpoint_list_shards(repo->snapshot, err);
    json_object_foreach(shards, shard, unused)
    {
        if (!fetch_file(repo, shard, true, err)) {
            return false;
        }
    }
    return shards != NULL;
}

/* Avoids downloading gigabytes of weights for an unsupported model. */
static bool is_supported(const Repo *repo, Error *err)
{
    ModelConfig config;

    return config_read_folder(repo->snapshot, &config, err);
}

static bool fetch_optional_files(Repo *repo, Error *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(optional_files); i++) {
        if (!fetch_file(repo, optional_files[i], false, err)) {
            return false;
        }
    }
    return true;
}

static bool fetch_model(Repo *repo, Error *err)
{
    return hub_settings_load_network(&repo->settings, err) &&
           (repo->http = http_open(&repo->settings, err)) &&
           fetch_file(repo, CONFIG_FILE, true, err) &&
           fetch_optional_files(repo, err) && is_supported(repo, err) &&
           fetch_file(repo, TOKENIZER_FILE, true, err) &&
           fetch_weights(repo, err) &&
           (streq(repo->revision, repo->commit) ||
            write_entry(repo, "refs", repo->revision, repo->commit, err));
}

static void explain_unknown_file(const Repo *repo, Error *err)
{
    if (repo->unknown_file) {
        error_append(err,
                     "the cache has its weights, but does not say whether it "
                     "has %s",
                     repo->unknown_file);
    }
}

static char *locate_repo(Repo *repo, HubPolicy policy, Error *err)
{
    char *cached = cached_snapshot(repo);

    if (cached && (policy == HUB_IF_MISSING || repo->settings.offline)) {
        return cached;
    }
    free(cached);
    if (repo->settings.offline) {
        error_set(err,
                  "%s is not in the cache (%s), and HF_HUB_OFFLINE "
                  "forbids downloading it",
                  repo->name, repo->settings.cache);
        explain_unknown_file(repo, err);
        return NULL;
    }
    if (fetch_model(repo, err)) {
        return g_strdup(repo->snapshot);
    }
    cached = repo->unreachable ? cached_snapshot(repo) : NULL;
    if (cached) {
        report("%s; using the cached %s", err->text, repo->name);
        return cached;
    }
    error_prepend(err, "cannot fetch %s", repo->name);
    if (repo->unreachable) {
        explain_unknown_file(repo, err);
        error_append(err,
                     "if this is a guest with no network, run `accel-llm "
                     "fetch %s` on the host first",
                     repo->name);
    }
    return NULL;
}

static char *cache_name_of(const char *name)
{
    const char *slash = strchr(name, '/');

    return slash ? g_strdup_printf("models--%.*s--%s", (int)(slash - name),
                                   name, slash + 1)
                 : g_strdup_printf("models--%s", name);
}

char *hub_locate(const char *model, const char *revision, HubPolicy policy,
                 Error *err)
{
    Repo repo = { .name = model, .revision = revision };
    struct stat status;
    char *folder;

    if (stat(model, &status) == 0) {
        if (S_ISDIR(status.st_mode)) {
            return g_strdup(model);
        }
        error_set(err, "%s is a file; give the folder that holds " CONFIG_FILE,
                  model);
        return NULL;
    }
    if (!is_repo_name(model)) {
        error_set(err,
                  "\"%s\" is neither a folder nor a model's name, such as "
                  "openai-community/gpt2",
                  model);
        return NULL;
    }
    if (!is_inner_path(revision)) {
        error_set(err, "\"%s\" is not a branch, tag or commit", revision);
        return NULL;
    }
    hub_settings_load(&repo.settings);
    repo.cache_name = cache_name_of(model);
    repo.folder =
        g_strdup_printf("%s/%s", repo.settings.cache, repo.cache_name);

    folder = locate_repo(&repo, policy, err);

    http_close(repo.http);
    hub_settings_free(&repo.settings);
    free(repo.cache_name);
    free(repo.folder);
    free(repo.commit);
    free(repo.snapshot);
    return folder;
}
