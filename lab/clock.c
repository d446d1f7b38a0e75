/* Preloaded into Slurm's daemons, clients and jobs: lab time = LAB_FAKE0 + (real time - LAB_REAL0) * LAB_SPEED.
 * All processes, of any user, thus share one clock with no shared state. poll() and select() are left alone. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000LL
#define SHORTEST_NAP (SECOND / 100)

static long long real0, fake0, speed = 1;
static int (*real_gettime)(clockid_t, struct timespec *);
static int (*real_nanosleep)(const struct timespec *, struct timespec *);
static int (*real_timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);

static long long to_ns(const struct timespec *t) { return t->tv_sec * SECOND + t->tv_nsec; }
static struct timespec from_ns(long long ns) { return (struct timespec){ns / SECOND, ns % SECOND}; }

/* Another library's constructor may ask for the time before this one has run, so the wrappers call it too. */
__attribute__((constructor)) static void init(void) {
    if (getenv("LAB_SPEED")) {
        speed = atoll(getenv("LAB_SPEED"));
        real0 = atoll(getenv("LAB_REAL0")) * SECOND;
        fake0 = atoll(getenv("LAB_FAKE0")) * SECOND;
    }
    real_nanosleep = dlsym(RTLD_NEXT, "nanosleep");
    real_timedwait = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
    if (!real_timedwait) real_timedwait = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
    real_gettime = dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t clock, struct timespec *t) {
    if (!real_gettime) init();
    int failed = real_gettime(clock, t);
    if (!failed && clock == CLOCK_REALTIME) *t = from_ns(fake0 + (to_ns(t) - real0) * speed);
    return failed;
}

int gettimeofday(struct timeval *value, void *zone) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    *value = (struct timeval){t.tv_sec, t.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *out) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    if (out) *out = t.tv_sec;
    return t.tv_sec;
}

/* Never scaled below SHORTEST_NAP, or polling loops would spin. */
int nanosleep(const struct timespec *t, struct timespec *left) {
    if (!real_gettime) init();
    long long wanted = to_ns(t), least = wanted < SHORTEST_NAP ? wanted : SHORTEST_NAP;
    struct timespec scaled = from_ns(wanted / speed > least ? wanted / speed : least), rest;
    int failed = real_nanosleep(&scaled, &rest);
    if (failed && left) *left = from_ns(to_ns(&rest) * speed < wanted ? to_ns(&rest) * speed : wanted);
    return failed;
}

int usleep(useconds_t microseconds) {
    struct timespec t = from_ns(microseconds * 1000LL);
    return nanosleep(&t, 0);
}

unsigned sleep(unsigned seconds) {
    struct timespec t = {seconds, 0}, left = {0, 0};
    return nanosleep(&t, &left) ? left.tv_sec : 0;
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *t) {
    if (!real_gettime) init();
    struct timespec real = from_ns(real0 + (to_ns(t) - fake0) / speed + 1);
    return real_timedwait(condition, mutex, &real);
}
