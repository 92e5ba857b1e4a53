/* /run/muster/wait FLAGS... [-- COMMAND...]
 *
 * Runs the wait client on Muster's own Python, which is in /run/muster-runtime. This program is
 * static and lives on the memory volume, so it runs in any image, even where that Python cannot.
 * In that case it starts the command without a gate, unless the flags say `--on-timeout fail`.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMED_OUT = 124, CANNOT_RUN = 126, NOT_FOUND = 127, TRIAL_SECONDS = 30 };

static size_t length(char **list) {
    size_t count = 0;
    while (list[count]) count++;
    return count;
}

static char **joined(char **first, char **second) {
    size_t before = length(first), after = length(second);
    char **both = calloc(before + after + 1, sizeof *both);
    if (!both) abort();
    memcpy(both, first, before * sizeof *both);
    memcpy(both + before, second, after * sizeof *both);
    return both;
}

static char *in_runtime(const char *state_dir, const char *name) {
    char *path;
    if (asprintf(&path, "%s-runtime/%s", state_dir, name) < 0) abort();
    return path;
}

/* Returns only if that fails. The flags make it ignore LD_LIBRARY_PATH and PYTHONHOME. */
static void become_python(const char *state_dir, char **arguments) {
    char *python[] = {
        in_runtime(state_dir, "muster-wait"), "--inhibit-cache",
        "--library-path", in_runtime(state_dir, "lib"),
        in_runtime(state_dir, "bin/interpreter"), "-IS", "-Xutf8", NULL,
    };
    /* The loader obeys the last LD_PRELOAD, and Python passes the first one on to the command. */
    char *no_preload[] = {getenv("LD_PRELOAD") ? "LD_PRELOAD=" : NULL, NULL};
    execve(python[0], joined(python, arguments), joined(environ, no_preload));
    fprintf(stderr, "muster: cannot run %s: %s\n", python[0], strerror(errno));
}

static int python_works(const char *state_dir) {
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL); /* If ignored, it would lose the status. */
    int status = -1;
    pid_t trial = fork();
    if (trial == 0) {
        alarm(TRIAL_SECONDS);
        become_python(state_dir, (char *[]){"-c", "", NULL});
        _exit(1);
    }
    if (trial > 0) waitpid(trial, &status, 0);
    signal(SIGCHLD, inherited);
    return status == 0;
}

static int start_without_a_gate(char **flags) {
    int must_fail = 0, has_passed = 0;
    for (; *flags && strcmp(*flags, "--") != 0; flags++) {
        must_fail |= strcmp(*flags, "--on-timeout") == 0 && flags[1] && strcmp(flags[1], "fail") == 0;
        has_passed |= strcmp(*flags, "--after-init") == 0;
    }
    if (must_fail && !has_passed) {
        fputs("muster: Muster's runtime does not run here, and --on-timeout fail forbids "
              "starting without the gate\n", stderr);
        return TIMED_OUT;
    }
    fputs("muster: Muster's runtime does not run here, so the trainer starts without Muster\n", stderr);
    if (!flags[0] || !flags[1]) return 0;
    execvp(flags[1], flags + 1);
    int code = errno == ENOENT ? NOT_FOUND : CANNOT_RUN;
    fprintf(stderr, "muster: cannot run %s: %s\n", flags[1], strerror(errno));
    return code;
}

/* A container's first process ignores a signal that has no handler. */
static void leave(int number) { _exit(128 + number); }

int main(int count, char **arguments) {
    if (count < 1) return 2;
    if (signal(SIGTERM, leave) == SIG_IGN) signal(SIGTERM, SIG_IGN);
    char *state_dir = dirname(arguments[0]);
    if (python_works(state_dir)) {
        char *client[] = {in_runtime(state_dir, "client.pyc"), "--state-dir", state_dir, NULL};
        become_python(state_dir, joined(client, arguments + 1));
    }
    return start_without_a_gate(arguments + 1);
}
