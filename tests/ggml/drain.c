/* SPDX-License-Identifier: MIT */
/*
 * llama.cpp's log is written by a thread that it does not wait for, so a busy
 * host loses the last lines. When preloaded, this library delays the exit until
 * that thread is asleep.
 */
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_MS 5000

static int busy_threads(void)
{
    glob_t files = { 0 };
    int count = 0;

    glob("/proc/self/task/*/stat", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        char state;

        if (file) {
            count += fscanf(file, "%*[^)]) %c", &state) == 1 && state != 'S';
            fclose(file);
        }
    }
    globfree(&files);
    return count;
}

__attribute__((destructor)) static void drain(void)
{
    for (int ms = 0; ms < MOST_MS && busy_threads() > 1; ms++) {
        usleep(1000);
    }
}
