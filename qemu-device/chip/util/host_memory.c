/* SPDX-License-Identifier: MIT */
/* Allocates host pages, and finds how much memory this process may use. */
#include "util.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t whole_pages(uint64_t size)
{
    uint64_t page = getauxval(AT_PAGESZ);

    return qnpu_div_round_up(size, page) * page;
}

void *qnpu_pages_new(uint64_t size, bool huge)
{
    uint64_t slack = huge ? QNPU_HUGE_PAGE : 0;
    uint64_t head;
    uint8_t *pages;

    size = whole_pages(size);
    pages = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    if (huge) {
        head = -(uintptr_t)pages % QNPU_HUGE_PAGE;
        if (head) {
            munmap(pages, head);
        }
        pages += head;
        munmap(pages + size, slack - head);
#ifdef MADV_HUGEPAGE
        madvise(pages, size, MADV_HUGEPAGE);
#endif
    }
    return pages;
}

void qnpu_pages_free(void *pages, uint64_t size)
{
    if (pages) {
        munmap(pages, size);
    }
}

/* The lowest limit on @group and its ancestors. Truncates the string @group. */
static uint64_t cgroup_limit(const char *mount, char *group, const char *name)
{
    uint64_t lowest = UINT64_MAX;
    char *slash;

    do {
        char path[1200], text[32];
        uint64_t limit;
        FILE *file;

        snprintf(path, sizeof(path), "%s%s/%s", mount, group, name);
        file = fopen(path, "re");
        if (file) {
            if (fscanf(file, "%31s", text) == 1 &&
                qnpu_parse_number(text, &limit)) {
                lowest = qnpu_min(lowest, limit);
            }
            fclose(file);
        }
        slash = strrchr(group, '/');
        if (slash) {
            *slash = '\0';
        }
    } while (slash);
    return lowest;
}

uint64_t qnpu_host_memory(void)
{
    uint64_t size = qnpu_mul_sat(sysconf(_SC_PHYS_PAGES), getauxval(AT_PAGESZ));
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[1024];

    if (!groups) {
        return size;
    }
    while (fgets(line, sizeof(line), groups)) {
        char *version1 = strstr(line, ":memory:");

        line[strcspn(line, "\n")] = '\0';
        if (!strncmp(line, "0::", 3)) {
            size = qnpu_min(
                size, cgroup_limit("/sys/fs/cgroup", line + 3, "memory.max"));
        } else if (version1) {
            size = qnpu_min(size, cgroup_limit("/sys/fs/cgroup/memory",
                                               version1 + strlen(":memory:"),
                                               "memory.limit_in_bytes"));
        }
    }
    fclose(groups);
    return size;
}
