/* The thread pool. Its tasks use plain memory, so ThreadSanitizer checks the ordering too. */
#include "test_runtime.h"

#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 5, MOST_TASKS = 40 };

typedef struct {
  tl_parallel pool;
  int runs[MOST_TASKS], runs_by_thread[THREADS];
  bool wrong;
} tally;

static void count_task(void *job, int64_t index, int thread) {
  tally *t = job;
  t->runs[index]++;
  t->runs_by_thread[thread]++;
  if (index % 16 == 3) sched_yield();
}

static void *run_many_jobs(void *argument) {
  tally *t = argument;
  for (int round = 0; round < 200; round++) {
    int count = round % (MOST_TASKS + 1), total = 0;
    *t = (tally){.pool = t->pool, .wrong = t->wrong};
    t->pool.run(t->pool.self, count_task, t, count);
    for (int i = 0; i < MOST_TASKS; i++) t->wrong |= t->runs[i] != (i < count);
    for (int i = 0; i < t->pool.threads; i++) total += t->runs_by_thread[i];
    t->wrong |= total != count;
  }
  return NULL;
}

static void each_task_runs_once_even_with_two_callers(void **state) {
  (void)state;
  for (int threads = 0; threads <= THREADS; threads++) {
    void *memory = malloc(tl_rt_pool_size(threads));
    tally ours = {.pool = tl_rt_pool_start(memory, threads)}, theirs = ours;
    assert_true(ours.pool.threads == (threads ? threads : 1));
    pthread_t other;
    assert_true(pthread_create(&other, NULL, run_many_jobs, &theirs) == 0);
    run_many_jobs(&ours);
    pthread_join(other, NULL);
    tl_rt_pool_stop(ours.pool);
    free(memory);
    assert_true(!ours.wrong && !theirs.wrong);
  }
}

/* Ends only if every thread is in a task at the same time. */
static void meet_task(void *job, int64_t index, int thread) {
  (void)index;
  atomic_int *present = job;
  atomic_fetch_or(present, 1 << thread);
  while (atomic_load(present) != (1 << THREADS) - 1) sched_yield();
}

static void sleeping_workers_wake_for_a_job(void **state) {
  (void)state;
  void *memory = malloc(tl_rt_pool_size(THREADS));
  tl_parallel pool = tl_rt_pool_start(memory, THREADS);
  for (int round = 0; round < 3; round++) {
    atomic_int present = 0;
    pool.run(pool.self, meet_task, &present, THREADS);
    assert_true(present == (1 << THREADS) - 1);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
  }
  tl_rt_pool_stop(pool);
  free(memory);
}

static void assert_child_can_use(tl_parallel pool) {
  enum { PATIENCE_SECONDS = 60 };
  pid_t child = fork();
  if (!child) {
    alarm(PATIENCE_SECONDS);
    tally own = {.pool = pool};
    run_many_jobs(&own);
    tl_rt_pool_stop(pool);
    _exit(own.wrong);
  }
  int status = -1;
  waitpid(child, &status, 0);
  assert_true(status == 0);
}

enum { WAITING, HOLDING, RELEASED };
typedef struct {
  tl_parallel pool;
  atomic_int stage;
} hold;

static void hold_task(void *job, int64_t index, int thread) {
  (void)index, (void)thread;
  hold *held = job;
  atomic_store(&held->stage, HOLDING);
  while (atomic_load(&held->stage) != RELEASED) sched_yield();
}

static void *hold_pool(void *argument) {
  hold *held = argument;
  held->pool.run(held->pool.self, hold_task, held, 1);
  return NULL;
}

static void a_child_uses_a_pool_that_slept_or_was_busy_at_the_fork(void **state) {
  (void)state;
  void *memory = malloc(tl_rt_pool_size(THREADS));
  hold held = {.pool = tl_rt_pool_start(memory, THREADS)};
  nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
  assert_child_can_use(held.pool);
  pthread_t other;
  assert_true(pthread_create(&other, NULL, hold_pool, &held) == 0);
  while (atomic_load(&held.stage) != HOLDING) sched_yield();
  assert_child_can_use(held.pool);
  atomic_store(&held.stage, RELEASED);
  pthread_join(other, NULL);
  tl_rt_pool_stop(held.pool);
  free(memory);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_task_runs_once_even_with_two_callers),
      cmocka_unit_test(sleeping_workers_wake_for_a_job),
      cmocka_unit_test(a_child_uses_a_pool_that_slept_or_was_busy_at_the_fork),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
