/* Preloaded under ThreadSanitizer. GLib is not instrumented and builds its locks on futexes, so
 * without this TSan would report everything that they protect as a race. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>

/* GLib may be loaded later and privately, as by Python, where RTLD_NEXT would not find it. */
static void* find(void** cache, const char* library, const char* name) {
  void* function = __atomic_load_n(cache, __ATOMIC_RELAXED);
  if (function == NULL) {
    function = dlsym(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name);
    __atomic_store_n(cache, function, __ATOMIC_RELAXED);
  }
  return function;
}

#define REAL(library, name) \
  static void* cache;       \
  __typeof__(name)* const real = (__typeof__(name)*)find(&cache, library, #name)
#define GLIB(name) REAL("libglib-2.0.so.0", name)
#define GOBJECT(name) REAL("libgobject-2.0.so.0", name)
#define GSTREAMER(name) REAL("libgstreamer-1.0.so.0", name)

void g_mutex_lock(void* mutex) {
  GLIB(g_mutex_lock);
  real(mutex);
  __tsan_acquire(mutex);
}

int g_mutex_trylock(void* mutex) {
  GLIB(g_mutex_trylock);
  const int locked = real(mutex);
  if (locked) __tsan_acquire(mutex);
  return locked;
}

void g_mutex_unlock(void* mutex) {
  GLIB(g_mutex_unlock);
  __tsan_release(mutex);
  real(mutex);
}

void g_cond_wait(void* condition, void* mutex) {
  GLIB(g_cond_wait);
  __tsan_release(mutex);
  real(condition, mutex);
  __tsan_acquire(mutex);
}

int g_cond_wait_until(void* condition, void* mutex, int64_t deadline) {
  GLIB(g_cond_wait_until);
  __tsan_release(mutex);
  const int signalled = real(condition, mutex, deadline);
  __tsan_acquire(mutex);
  return signalled;
}

int g_once_init_enter(void* location) {
  GLIB(g_once_init_enter);
  const int first = real(location);
  __tsan_acquire(location);
  return first;
}

void g_once_init_leave(void* location, size_t value) {
  GLIB(g_once_init_leave);
  __tsan_release(location);
  real(location, value);
}

int g_once_init_enter_pointer(void* location) {
  GLIB(g_once_init_enter_pointer);
  const int first = real(location);
  __tsan_acquire(location);
  return first;
}

void g_once_init_leave_pointer(void* location, void* value) {
  GLIB(g_once_init_leave_pointer);
  __tsan_release(location);
  real(location, value);
}

/* TSan sees this lock by itself; the wrapper only puts a name on the stack for threads.supp. */
void g_rec_mutex_lock(void* mutex) {
  GLIB(g_rec_mutex_lock);
  real(mutex);
}

/* How both GObject and GstMiniObject begin. */
struct Counted {
  void* type;
  int references;
};

/* Whoever drops the last reference finalises the object, after all that other holders did. The
 * turn keeps annotations and decrements in one order; being relaxed, it hides no race. */
static void unref(void (*real)(void*), struct Counted* object) {
  static int turn;
  static _Thread_local int has_turn;
  if (has_turn || object == NULL) {
    real(object);
    return;
  }
  while (__atomic_exchange_n(&turn, 1, __ATOMIC_RELAXED)) sched_yield();
  const int last = __atomic_load_n(&object->references, __ATOMIC_RELAXED) == 1;
  __tsan_release(object);
  __tsan_acquire(object);
  has_turn = 1;
  if (!last) real(object);
  has_turn = 0;
  __atomic_store_n(&turn, 0, __ATOMIC_RELAXED);
  if (last) real(object);
}

void g_object_unref(void* object) {
  GOBJECT(g_object_unref);
  unref(real, object);
}

void gst_mini_object_unref(void* object) {
  GSTREAMER(gst_mini_object_unref);
  unref(real, object);
}

/* A thread pool hands over its tasks under locks that GLib takes without passing through here. */
struct Worker {
  void (*function)(void* task, void* data);
  void* data;
};

static void run_task(void* task, void* data) {
  const struct Worker* worker = data;
  __tsan_acquire(task);
  worker->function(task, worker->data);
}

void* g_thread_pool_new(void (*function)(void*, void*), void* data, int threads, int exclusive,
                        void* error) {
  GLIB(g_thread_pool_new);
  struct Worker* worker = malloc(sizeof *worker); /* Pools are few, so it is never freed. */
  *worker = (struct Worker){function, data};
  return real(run_task, worker, threads, exclusive, error);
}

int g_thread_pool_push(void* pool, void* task, void* error) {
  GLIB(g_thread_pool_push);
  __tsan_release(task);
  return real(pool, task, error);
}

/* Buffer pools and the bus pass their items through this lock-free queue. */
void gst_atomic_queue_push(void* queue, void* item) {
  GSTREAMER(gst_atomic_queue_push);
  __tsan_release(item);
  real(queue, item);
}

void* gst_atomic_queue_pop(void* queue) {
  GSTREAMER(gst_atomic_queue_pop);
  void* item = real(queue);
  if (item != NULL) __tsan_acquire(item);
  return item;
}
