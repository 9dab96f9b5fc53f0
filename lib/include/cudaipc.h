/* libcudaipc: video frames shared between processes, where they lie, on the GPU or on the host.
 *
 * Throughout:
 * - A function that can fail returns a cudaipc_status, and cudaipc_last_error() then tells why.
 * - `timeout_ms` and `connection_timeout_ms` are 0 for no wait, and negative for no limit. That
 *   differs from the element's connection-timeout and from Python's, where 0 is no limit.
 * - Options carry the names and meanings of the GStreamer elements' properties. Start each struct
 *   from its _INIT value, whose `struct_size` lets later versions add fields. NULL means defaults.
 * - cudaipc_frame_info and cudaipc_batch_info may gain fields at their end, and cudaipc_status may
 *   gain errors.
 * - A frame or a batch is for one thread at a time, and outlives its source. Any thread may use the
 *   other handles, but none while another closes it.
 * - After fork(), the child's calls on inherited objects return CUDAIPC_ERROR_FORKED, and closing
 *   or releasing them does nothing.
 * - In an exit handler or a static destructor, a call that would wait may return
 *   CUDAIPC_ERROR_CLOSED instead.
 */
#ifndef CUDAIPC_H
#define CUDAIPC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Basics */

typedef enum cudaipc_status {
  CUDAIPC_OK = 0,
  CUDAIPC_TIMED_OUT = 1,     /* Nothing is lost: call again. */
  CUDAIPC_END_OF_STREAM = 2, /* The producer ended the stream on purpose. */
  CUDAIPC_ERROR_INVALID_ARGUMENT = 3,
  CUDAIPC_ERROR_ADDRESS = 4, /* Too long, no such folder, or not a socket. */
  CUDAIPC_ERROR_ADDRESS_IN_USE = 5,
  CUDAIPC_ERROR_PERMISSION = 6,
  CUDAIPC_ERROR_NO_PRODUCER = 7, /* Nobody listened within the connection timeout. */
  CUDAIPC_ERROR_REFUSED = 8,
  CUDAIPC_ERROR_PRODUCER_LOST = 9, /* It crashed, was killed or failed. */
  CUDAIPC_ERROR_EVICTED = 10,      /* This lossless consumer blocked for max_stall_ms. */
  CUDAIPC_ERROR_PROTOCOL = 11,
  CUDAIPC_ERROR_UNAVAILABLE = 12, /* No driver, no such GPU, or a mode that cannot work here. */
  CUDAIPC_ERROR_DRIVER = 13,
  CUDAIPC_ERROR_OUT_OF_MEMORY = 14, /* The GPU, the host or the memory budget is full. */
  CUDAIPC_ERROR_NO_SUCH_FRAME = 15,
  CUDAIPC_ERROR_CLOSED = 16,
  CUDAIPC_ERROR_FORKED = 17,
  CUDAIPC_ERROR_SYSTEM = 18,
  CUDAIPC_ERROR_STREAM_CHANGED = 19, /* The address serves another video, or the file changed. */
  CUDAIPC_ERROR_NO_SUCH_FILE = 20,
  CUDAIPC_ERROR_BAD_FILE = 21,    /* It is empty, holds no video, or is past a limit. */
  CUDAIPC_ERROR_FRAME_FAILED = 22 /* That frame cannot be decoded. The others still can. */
} cudaipc_status;

/* The library's version, such as "1.0.0". */
const char* cudaipc_version(void);

/* The cause and remedy of this thread's last status other than CUDAIPC_OK. Valid until the next. */
const char* cudaipc_last_error(void);

/* The same type as CUstream and cudaStream_t. NULL is CUDA's legacy default stream, also in a
 * program built with per-thread ones, which names cudaStreamPerThread. Pixels in host memory ignore
 * streams. */
typedef struct CUstream_st* cudaipc_stream;
/* The same type as CUcontext. */
typedef struct CUctx_st* cudaipc_context;

/* No GPU work is pending. */
#define CUDAIPC_NO_STREAM ((cudaipc_stream)(intptr_t)-1)
/* Work may be pending on any stream of the context. Safe, and slower than naming the stream. Like
 * cudaDeviceSynchronize(), it spoils a CUDA graph that any thread is capturing in that context. */
#define CUDAIPC_ALL_STREAMS ((cudaipc_stream)(intptr_t)-2)

/* Memory is unmapped and freed in the background. So after closing and releasing all that works in
 * a context, call this before destroying or resetting it. Give it a limit: a legacy publisher's
 * memory stays for as long as a consumer maps it, even a frozen one. */
cudaipc_status cudaipc_context_wait_unused(cudaipc_context context, int64_t timeout_ms);

#define CUDAIPC_HOST (-1)       /* In place of a GPU's ordinal: host memory. */
#define CUDAIPC_NONE UINT64_MAX /* In place of a time or an offset. */
#define CUDAIPC_MAX_PLANES 4

typedef enum cudaipc_ipc_mode {
  CUDAIPC_IPC_MODE_LEGACY = 0,
  CUDAIPC_IPC_MODE_MMAP = 1,
  CUDAIPC_IPC_MODE_AUTO = 2,
  CUDAIPC_IPC_MODE_HOST = 3
} cudaipc_ipc_mode;

/* Logging */

typedef struct cudaipc_log_handler cudaipc_log_handler;

typedef enum cudaipc_log_level {
  CUDAIPC_LOG_ERROR = 1,
  CUDAIPC_LOG_WARNING = 2,
  CUDAIPC_LOG_INFO = 3,
  CUDAIPC_LOG_DEBUG = 4
} cudaipc_log_level;

/* Valid during the callback. It may gain fields at its end. */
typedef struct cudaipc_log_record {
  cudaipc_log_level level;
  const char* category; /* Such as "producer". */
  const char* message;  /* UTF-8, with no control characters. */
  const char* file;
  int line;
  uint64_t time; /* Nanoseconds on CLOCK_MONOTONIC. */
} cudaipc_log_record;

/* Runs on the log's own thread, one call at a time. It may block, and may call this library. */
typedef void (*cudaipc_log_callback)(const cudaipc_log_record* record, void* user_data);

/* Passes the library's log to `callback`. `levels` is written as the CUDAIPC_LOG variable is, such
 * as "warning,producer:debug". With NULL, the handler gets the records that the variable asks for,
 * in place of standard error. A forked child keeps the handler. */
cudaipc_status cudaipc_log_handler_open(const char* levels, cudaipc_log_callback callback,
                                        void* user_data, cudaipc_log_handler** handler);
cudaipc_status cudaipc_log_handler_set_levels(cudaipc_log_handler* handler, const char* levels);
/* Gives waiting records a moment to arrive, and waits for a callback that is running on another
 * thread. None follows. */
void cudaipc_log_handler_close(cudaipc_log_handler* handler);

/* Metas as values */

typedef enum cudaipc_value_type {
  CUDAIPC_VALUE_NULL = 0,       /* GStreamer's NULL string. It cannot be an item of an array. */
  CUDAIPC_VALUE_BOOLEAN = 1,    /* as.integer, which is 0 or 1 */
  CUDAIPC_VALUE_INT = 2,        /* as.integer, within 32 bits */
  CUDAIPC_VALUE_UINT = 3,       /* as.integer, from 0 to UINT32_MAX */
  CUDAIPC_VALUE_INT64 = 4,      /* as.integer */
  CUDAIPC_VALUE_UINT64 = 5,     /* as.unsigned_integer */
  CUDAIPC_VALUE_FLOAT = 6,      /* as.real */
  CUDAIPC_VALUE_DOUBLE = 7,     /* as.real */
  CUDAIPC_VALUE_FRACTION = 8,   /* as.fraction, whose denominator is above 0 */
  CUDAIPC_VALUE_STRING = 9,     /* `count` bytes at as.text. A NUL follows a received one's. */
  CUDAIPC_VALUE_BUFFER = 10,    /* `count` bytes at as.data */
  CUDAIPC_VALUE_STRUCTURE = 11, /* `count` fields at as.items, each with a `key` */
  CUDAIPC_VALUE_ARRAY = 12,     /* `count` items at as.items, as for the next two */
  CUDAIPC_VALUE_LIST = 13,      /* GStreamer's { a, b } */
  CUDAIPC_VALUE_RANGE = 14      /* GStreamer's [ low, high ] */
} cudaipc_value_type;

/* How deeply the values of a published meta may nest. Its own fields are at depth 1. */
#define CUDAIPC_MAX_META_DEPTH 30

/* A GstStructure, or a value in one. It owns nothing. */
typedef struct cudaipc_value {
  cudaipc_value_type type;
  uint32_t count;
  const char* key; /* Only in the fields of a structure. */
  /* A structure's name. A string that has one is GStreamer's text for a value of another type, such
   * as "GstCaps", "datetime" or an enum, or "" if the producer named no type. */
  const char* name;
  union {
    int64_t integer;
    uint64_t unsigned_integer;
    double real;
    struct {
      int32_t numerator;
      int32_t denominator;
    } fraction;
    const char* text;
    const void* data;
    const struct cudaipc_value* items;
  } as;
} cudaipc_value;

/* The structure's field of that key, or NULL if it has none or is no structure. */
const cudaipc_value* cudaipc_value_get_field(const cudaipc_value* structure, const char* key);

/* One frame's metas, from cudaipc_frame_get_metas(). It is for one thread at a time. */
typedef struct cudaipc_metas cudaipc_metas;

/* Gives one value for each meta, in their order, with the meta's name as its `name`. It is a
 * structure, or else a buffer that holds what GStreamer serialised. The values last until `metas`
 * is released. NULL has none. */
cudaipc_status cudaipc_metas_get_values(cudaipc_metas* metas, const cudaipc_value** values,
                                        size_t* count);

/* The bytes that the meta at `index` came as, for one whose values make no sense to the caller. */
cudaipc_status cudaipc_metas_get_payload(cudaipc_metas* metas, size_t index, const void** data,
                                         size_t* size);

/* NULL is ignored. */
void cudaipc_metas_release(cudaipc_metas* metas);

/* Frames */

typedef struct cudaipc_frame cudaipc_frame;

/* `rows` rows of `columns` cells of `channels` unsigned samples. */
typedef struct cudaipc_plane {
  void* data; /* A device address, unless the frame's device is CUDAIPC_HOST. */
  uint32_t rows;
  uint32_t columns;
  uint32_t channels;
  uint32_t sample_bytes;
  size_t stride; /* Bytes from one row to the next. */
} cudaipc_plane;

#define CUDAIPC_MAX_DIMENSIONS 8

/* In place of a pixel format: frames that are tensors, and frames with only times and metas. */
#define CUDAIPC_FORMAT_TENSOR "tensor"
#define CUDAIPC_FORMAT_EMPTY "empty"

/* The same as DLPack's DLDataType. */
typedef struct cudaipc_element_type {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} cudaipc_element_type;

typedef struct cudaipc_tensor {
  void* data;
  int device; /* The GPU's ordinal, or CUDAIPC_HOST. */
  cudaipc_element_type type;
  uint32_t dimensions;
  int64_t shape[CUDAIPC_MAX_DIMENSIONS];
  int64_t strides[CUDAIPC_MAX_DIMENSIONS]; /* In bytes. A frame's tensor is dense and row-major. */
} cudaipc_tensor;

/* Names a frame among those of all streams on the machine. With a `stream` of 0, it names none. */
typedef struct cudaipc_frame_id {
  uint64_t stream;
  uint64_t index;
} cudaipc_frame_id;

/* A GstMeta as text. Values are faster, and need no parsing or quoting. */
typedef struct cudaipc_meta {
  const char* name;
  const char* text; /* A GstStructure, "Name, key=(int)1;", or NULL if the meta is binary. */
  const void* data; /* What GStreamer serialised. Unused when publishing, as is `size`. */
  size_t size;
} cudaipc_meta;

/* Times are nanoseconds. */
typedef struct cudaipc_frame_info {
  uint64_t index;      /* Counts the producer's frames from 0, so a gap shows a loss. */
  uint64_t clock_time; /* When the frame is due, on CLOCK_MONOTONIC. */
  uint64_t pts;
  uint64_t dts;
  uint64_t duration;
  uint64_t offset;
  uint32_t flags; /* GstBufferFlags and GstVideoBufferFlags. */
  int discont;  /* It is a producer's first for this subscriber, or frames are missing before it. */
  int copied;   /* The pixels lie in this process's own memory. */
  int writable; /* Writing to any other frame crashes the process, or ruins its CUDA context. */
  int device;   /* The GPU's ordinal, or CUDAIPC_HOST. */
  cudaipc_context context; /* NULL for host memory. */
  const char* format;      /* GStreamer's name for it, such as "NV12". */
  const char* colorimetry; /* Such as "bt709"; empty if the producer stated none. */
  const char* caps;
  uint32_t width;
  uint32_t height;
  uint32_t plane_count;
  cudaipc_plane planes[CUDAIPC_MAX_PLANES];
  const cudaipc_meta* metas;
  size_t meta_count;
  int unprotected; /* It is not writable, yet a write would reach other processes: legacy mode. */
  uint64_t stream; /* Names its producer's run. It is 0 for a file's frame, or a stock sink's. */
  cudaipc_frame_id source; /* The frame that this one was made from. */
  /* Only for CUDAIPC_FORMAT_TENSOR, which like CUDAIPC_FORMAT_EMPTY has no planes. */
  const char* dtype; /* Such as "float16". */
  cudaipc_tensor tensor;
} cudaipc_frame_info;

/* Valid until the frame is released. A received frame's pixels are complete: any stream may read
 * them at once. */
const cudaipc_frame_info* cudaipc_frame_get_info(const cudaipc_frame* frame);

/* The same, but it spends no time on writing the metas as text. So `meta_count` is 0, unless
 * cudaipc_frame_get_info() has been called for this frame. */
const cudaipc_frame_info* cudaipc_frame_get_basic_info(const cudaipc_frame* frame);

/* Gives the frame's metas, or NULL if it has none. They may outlive the frame: release them. */
cudaipc_status cudaipc_frame_get_metas(const cudaipc_frame* frame, cudaipc_metas** metas);

/* Tells that the work now queued on `stream` uses the frame, for a frame that is used on more
 * streams than the one named when it is released or published. */
cudaipc_status cudaipc_frame_used_on(cudaipc_frame* frame, cudaipc_stream stream);

/* Makes a writable copy with no padding, on the frame's own device or on the host. It is complete
 * on return. If `frame` is writable, the work that cudaipc_frame_used_on() named finishes first.
 * A frame that has been published cannot be copied. */
cudaipc_status cudaipc_frame_copy(cudaipc_frame* frame, cudaipc_frame** copy);
cudaipc_status cudaipc_frame_download(cudaipc_frame* frame, cudaipc_frame** copy);
/* The same as cudaipc_frame_copy(), in another pixel format: RGB, BGR, RGBA, BGRA, RGBx, BGRx, RGBP
 * or BGRP. Colours are those of a transform, and alpha is opaque. */
cudaipc_status cudaipc_frame_convert(cudaipc_frame* frame, const char* format,
                                     cudaipc_frame** converted);

/* Frees the handle, and lets the memory be reused once the work now queued on `stream` has
 * finished. Never blocks. Every frame is released once, however it was obtained. NULL is ignored.
 */
void cudaipc_frame_release(cudaipc_frame* frame, cudaipc_stream stream);

/* Subscribing */

typedef struct cudaipc_subscriber cudaipc_subscriber;

typedef enum cudaipc_delivery {
  CUDAIPC_DELIVERY_LATEST = 0,  /* Never slows the producer; old frames are dropped. */
  CUDAIPC_DELIVERY_LOSSLESS = 1 /* Every frame; the producer waits. */
} cudaipc_delivery;

typedef enum cudaipc_reconnect {
  CUDAIPC_RECONNECT_NEVER = 0,
  CUDAIPC_RECONNECT_ON_ERROR = 1, /* Survives a crash, and ends with the stream. */
  CUDAIPC_RECONNECT_ALWAYS = 2
} cudaipc_reconnect;

typedef struct cudaipc_subscriber_options {
  size_t struct_size;
  cudaipc_delivery delivery;
  cudaipc_reconnect reconnect;
  uint32_t buffer_size;          /* Frames that may wait; 0 = 1 for latest, 3 for lossless. */
  uint32_t max_held;             /* Frames held beyond this many are copies. */
  double max_rate;               /* Frames a second; 0 = all. */
  int64_t connection_timeout_ms; /* Negative = no limit, as always with `reconnect`. */
  int busy_poll;                 /* Spend a core to avoid the wake-up delay. */
  int cuda_device_id;            /* The GPU to use frames on; -1 = the producer's. */
  cudaipc_context
      cuda_context; /* NULL = that GPU's primary one. See cudaipc_context_wait_unused. */
  /* After so long with no frame, a frozen producer is CUDAIPC_ERROR_PRODUCER_LOST, and one that is
   * only quiet is a warning. 0 = never. */
  int64_t stall_timeout_ms;
} cudaipc_subscriber_options;

/* clang-format off */
#define CUDAIPC_SUBSCRIBER_OPTIONS_INIT                                                     \
  {sizeof(cudaipc_subscriber_options), CUDAIPC_DELIVERY_LATEST, CUDAIPC_RECONNECT_NEVER, 0, \
   8, 0.0, 5000, 0, -1, NULL, 0}
/* clang-format on */

typedef struct cudaipc_subscriber_stats {
  size_t struct_size;        /* Set it to sizeof(cudaipc_subscriber_stats). */
  cudaipc_ipc_mode ipc_mode; /* CUDAIPC_IPC_MODE_AUTO until there has been a producer. */
  int connected;
  uint64_t received;
  uint64_t dropped;
  uint64_t skipped; /* By max_rate. */
  uint64_t copied;  /* Because of max_held. */
  uint64_t held;
  uint64_t imports;
  uint64_t reconnects;
  uint64_t regions;
  uint64_t bytes;     /* In the regions that are mapped now. */
  uint64_t frame_age; /* Nanoseconds since the last frame was received, or CUDAIPC_NONE. */
} cudaipc_subscriber_stats;

/* Never blocks: it connects in the background. `address` is a socket's path, "@name", or a
 * cudaipc:// URI of either. */
cudaipc_status cudaipc_subscriber_open(const char* address,
                                       const cudaipc_subscriber_options* options,
                                       cudaipc_subscriber** subscriber);

/* Takes the next frame. Once the stream has ended or failed, every call returns that status. If
 * a frame beyond max_held cannot be copied, the next call tries that frame again. */
cudaipc_status cudaipc_subscriber_get(cudaipc_subscriber* subscriber, int64_t timeout_ms,
                                      cudaipc_frame** frame);

/* An fd to poll, which is readable when cudaipc_subscriber_get() may return at once; now and then
 * that still times out. It lasts as long as the subscriber. Do not read or close it. */
cudaipc_status cudaipc_subscriber_get_fd(cudaipc_subscriber* subscriber, int* fd);

cudaipc_status cudaipc_subscriber_get_stats(cudaipc_subscriber* subscriber,
                                            cudaipc_subscriber_stats* stats);

/* The oldest warning not yet taken, such as a lost producer that `reconnect` will replace, or
 * NULL. The text is valid until this thread takes another. */
const char* cudaipc_subscriber_take_warning(cudaipc_subscriber* subscriber);

void cudaipc_subscriber_close(cudaipc_subscriber* subscriber);

/* Publishing */

typedef struct cudaipc_publisher cudaipc_publisher;

typedef struct cudaipc_publisher_options {
  size_t struct_size;
  const char* format; /* Required. A pixel format also needs `width` and `height`. */
  uint32_t width;
  uint32_t height;
  uint32_t framerate_numerator; /* 0 = unknown or variable. */
  uint32_t framerate_denominator;
  const char* colorimetry; /* NULL = not stated. */
  cudaipc_ipc_mode ipc_mode;
  uint32_t wait_for_clients; /* The first frame waits for this many consumers. */
  uint32_t max_clients;
  uint32_t perms;
  int64_t max_stall_ms;     /* How long a lossless consumer may block a frame; -1 = for ever. */
  int64_t history;          /* Frames kept for stores; -1 = all, which needs a budget. */
  uint64_t memory_budget;   /* Bytes; 0 = no limit. */
  uint64_t expected_frames; /* If known, a history that cannot fit the budget fails at once. */
  int cuda_device_id;       /* -1 = the first GPU. */
  cudaipc_context
      cuda_context; /* NULL = that GPU's primary one. See cudaipc_context_wait_unused. */
  /* Names the video, so that readers of the history notice a restart with another. NULL = none. */
  const char* content_id;
  /* For CUDAIPC_FORMAT_TENSOR. A frame's first dimension may be smaller than shape[0]. */
  const char* dtype; /* As NumPy and PyTorch name it, such as "float16". */
  const int64_t* shape;
  size_t dimensions;
} cudaipc_publisher_options;

/* clang-format off */
#define CUDAIPC_PUBLISHER_OPTIONS_INIT                                                       \
  {sizeof(cudaipc_publisher_options), NULL, 0, 0, 0, 1, NULL, CUDAIPC_IPC_MODE_AUTO, 0, 256, \
   0600, 5000, 0, 0, 0, -1, NULL, NULL, NULL, NULL, 0}
/* clang-format on */

/* What is published beside the pixels. The fields are those of cudaipc_frame_info. */
typedef struct cudaipc_publish_options {
  size_t struct_size;
  uint64_t clock_time; /* CUDAIPC_NONE = now. */
  uint64_t pts;
  uint64_t dts;
  uint64_t duration;
  uint64_t offset;
  uint32_t flags;
  const cudaipc_meta* metas;
  size_t meta_count;
  /* More metas, which follow those above. Each is a structure with the meta's name, or an array of
   * that name whose items are several such structures. Unlike text, they are checked: one that a
   * GStreamer consumer would leave out is CUDAIPC_ERROR_INVALID_ARGUMENT. */
  const cudaipc_value* meta_values;
  size_t meta_value_count;
  cudaipc_frame_id source; /* The `stream` and `index` of the frame that this is a result of. */
  uint64_t rows; /* How much of an acquired tensor's first dimension to send; CUDAIPC_NONE = all. */
} cudaipc_publish_options;

/* clang-format off */
#define CUDAIPC_PUBLISH_OPTIONS_INIT                                                        \
  {sizeof(cudaipc_publish_options), CUDAIPC_NONE, CUDAIPC_NONE, CUDAIPC_NONE, CUDAIPC_NONE, \
   CUDAIPC_NONE, 0, NULL, 0, NULL, 0, {0, 0}, CUDAIPC_NONE}
/* clang-format on */

/* One plane in the caller's memory. It has the shape that the publisher's format gives it. */
typedef struct cudaipc_pixels {
  const void* data;
  int device; /* The GPU's ordinal, or CUDAIPC_HOST. */
  /* In bytes, and of any sign. For packed RGB they are the pitch, 3 and 1. */
  int64_t row_stride;
  int64_t column_stride;
  int64_t channel_stride;
} cudaipc_pixels;

typedef struct cudaipc_publisher_stats {
  size_t struct_size;        /* Set it to sizeof(cudaipc_publisher_stats). */
  cudaipc_ipc_mode ipc_mode; /* The one in use. */
  uint32_t num_clients;
  uint64_t published;
  uint64_t sent; /* This and `dropped` add up all consumers, past ones too. */
  uint64_t dropped;
  uint64_t copied;
  uint64_t evicted;
  uint64_t history;
  uint64_t regions;
  uint64_t bytes;
  uint64_t frame_age; /* Nanoseconds since the last frame was published, or CUDAIPC_NONE. */
} cudaipc_publisher_stats;

/* Listens at once. */
cudaipc_status cudaipc_publisher_open(const char* address, const cudaipc_publisher_options* options,
                                      cudaipc_publisher** publisher);

/* Describes the frames that it takes. Each plane's `data` is NULL. */
const cudaipc_frame_info* cudaipc_publisher_get_info(const cudaipc_publisher* publisher);

/* Gives a writable frame of shared memory, with undefined pixels. It waits only while the memory
 * budget is full, or file descriptors have run out. */
cudaipc_status cudaipc_publisher_acquire(cudaipc_publisher* publisher, int64_t timeout_ms,
                                         cudaipc_frame** frame);

/* Sends a frame from cudaipc_publisher_acquire(), with no copy, once the work now queued on
 * `stream` has written it. It waits for `wait_for_clients` and for lossless consumers, but for the
 * GPU only if that is 4 frames behind, or with CUDAIPC_ALL_STREAMS. Afterwards, never write to the
 * frame again, and release it. */
cudaipc_status cudaipc_publisher_publish(cudaipc_publisher* publisher, cudaipc_frame* frame,
                                         const cudaipc_publish_options* options,
                                         cudaipc_stream stream, int64_t timeout_ms);

/* Sends a copy of `planes`, taken after the work now queued on `stream`, which belongs to their
 * GPU. Planes in host memory are read at once, pinned ones too. On return the caller may overwrite
 * or free them. An empty frame is sent with no planes. */
cudaipc_status cudaipc_publisher_publish_copy(cudaipc_publisher* publisher,
                                              const cudaipc_pixels* planes, size_t plane_count,
                                              const cudaipc_publish_options* options,
                                              cudaipc_stream stream, int64_t timeout_ms);

/* The same for a tensor, which may have any strides. */
cudaipc_status cudaipc_publisher_publish_tensor(cudaipc_publisher* publisher,
                                                const cudaipc_tensor* tensor,
                                                const cudaipc_publish_options* options,
                                                cudaipc_stream stream, int64_t timeout_ms);

/* Ends the stream, and waits until the process could exit without harm to a lossless consumer.
 * Publishing then returns CUDAIPC_ERROR_CLOSED, also after a time-out. The history is served until
 * the publisher is closed. */
cudaipc_status cudaipc_publisher_finish(cudaipc_publisher* publisher, int64_t timeout_ms);

cudaipc_status cudaipc_publisher_get_stats(cudaipc_publisher* publisher,
                                           cudaipc_publisher_stats* stats);

/* Like cudaipc_subscriber_take_warning(): a fallback to another mode, an eviction. */
const char* cudaipc_publisher_take_warning(cudaipc_publisher* publisher);

/* Frees the address, and gives consumers half a second at most. They see the end of the stream if
 * `failure` is NULL, and otherwise CUDAIPC_ERROR_PRODUCER_LOST with that text. */
void cudaipc_publisher_close(cudaipc_publisher* publisher, const char* failure);

/* Reading a producer's history by index */

typedef struct cudaipc_store cudaipc_store;

/* All but the last are fields of cudaipc_subscriber_options. */
typedef struct cudaipc_store_options {
  size_t struct_size;
  int64_t connection_timeout_ms;
  uint32_t max_held; /* Unused where the producer keeps every frame, and by a batch reader. */
  int cuda_device_id;
  cudaipc_context cuda_context;
  /* What cudaipc_store_get_identity() gave for an earlier store, in any process, or NULL. If this
   * is another video, calls return CUDAIPC_ERROR_STREAM_CHANGED. A batch reader checks by itself,
   * and takes only NULL. */
  const char* expected_identity;
} cudaipc_store_options;

#define CUDAIPC_STORE_OPTIONS_INIT {sizeof(cudaipc_store_options), 5000, 8, -1, NULL, NULL}

/* Never blocks: it connects in the background. */
cudaipc_status cudaipc_store_open(const char* address, const cudaipc_store_options* options,
                                  cudaipc_store** store);

/* The newest that the store has heard of. Each frame has its own size. */
typedef struct cudaipc_store_info {
  size_t struct_size; /* Set it to sizeof(cudaipc_store_info). */
  uint32_t width;
  uint32_t height;
  uint32_t framerate_numerator; /* 0 = unknown or variable. */
  uint32_t framerate_denominator;
} cudaipc_store_info;

/* Waits for the producer's answer, and maps no frame. */
cudaipc_status cudaipc_store_get_info(cudaipc_store* store, int64_t timeout_ms,
                                      cudaipc_store_info* info);

/* Waits for the end of the stream, and gives its number of frames. */
cudaipc_status cudaipc_store_get_length(cudaipc_store* store, int64_t timeout_ms, uint64_t* length);

/* Waits for a frame. One that was evicted or lies past the end is CUDAIPC_ERROR_NO_SUCH_FRAME. */
cudaipc_status cudaipc_store_get(cudaipc_store* store, uint64_t index, int64_t timeout_ms,
                                 cudaipc_frame** frame);

/* What is known of the video so far, as opaque ASCII for `expected_identity`. It is empty until a
 * producer has answered, and stays available after a failure. It never waits. The text is valid
 * until the store is closed. */
cudaipc_status cudaipc_store_get_identity(cudaipc_store* store, const char** identity);

void cudaipc_store_close(cudaipc_store* store);

/* The last seconds of a live history. These ask the producer, and never wait for a frame. One of
 * version 1.0.0 gives CUDAIPC_ERROR_REFUSED. */

typedef struct cudaipc_pin cudaipc_pin;

/* The frames from `first` up to, but not including, `stop`. */
typedef struct cudaipc_span {
  uint64_t first;
  uint64_t stop;
} cudaipc_span;

cudaipc_status cudaipc_store_get_span(cudaipc_store* store, int64_t timeout_ms, cudaipc_span* kept);

/* The newest kept frame that was due by `clock_time`, or else the oldest. With none, it is
 * CUDAIPC_ERROR_NO_SUCH_FRAME. */
cudaipc_status cudaipc_store_index_at(cudaipc_store* store, uint64_t clock_time, int64_t timeout_ms,
                                      uint64_t* index);

/* Keeps frames readable through `store` until the pin is closed, even those yet to come. A stop of
 * CUDAIPC_NONE means after the newest. `span` is cut to what is pinned: nothing that has been
 * evicted, and at most twice a bounded history's length. */
cudaipc_status cudaipc_store_pin(cudaipc_store* store, cudaipc_span* span, int64_t timeout_ms,
                                 cudaipc_pin** pin);
void cudaipc_pin_close(cudaipc_pin* pin);

/* Finding streams */

typedef struct cudaipc_discovery cudaipc_discovery;

typedef enum cudaipc_stream_state {
  CUDAIPC_STREAM_LIVE = 0,
  CUDAIPC_STREAM_ENDED = 1,
  CUDAIPC_STREAM_FROZEN = 2,     /* Its producer does not answer. */
  CUDAIPC_STREAM_STALE = 3,      /* Its producer has died. */
  CUDAIPC_STREAM_UNREACHABLE = 4 /* For another reason, such as its permissions. */
} cudaipc_stream_state;

/* It may gain fields at its end. Those after `problem` are empty unless that is NULL. */
typedef struct cudaipc_found_stream {
  const char* address;
  cudaipc_stream_state state;
  const char* problem;
  const char* caps;
  cudaipc_ipc_mode ipc_mode;
  double rate;        /* Frames a second, lately. */
  uint64_t frame_age; /* CUDAIPC_NONE, with a rate of 0, before a frame and from version 1.0.0. */
  uint64_t published;
  uint64_t history;
  uint32_t num_clients;
} cudaipc_found_stream;

/* Finds the sockets in `folders` that have this library's lock file beside them. With no folders,
 * it takes those in the variable CUDAIPC_FOLDERS, or else /tmp. A producer that does not answer
 * within `answer_ms`, which is from 1 to a day, is frozen. */
cudaipc_status cudaipc_discovery_open(const char* const* folders, size_t folder_count,
                                      int64_t answer_ms, cudaipc_discovery** discovery);
/* Gives the streams as they answer, and then CUDAIPC_END_OF_STREAM. It is for one thread at a time,
 * and `stream` is valid until the next call. */
cudaipc_status cudaipc_discovery_next(cudaipc_discovery* discovery, int64_t timeout_ms,
                                      const cudaipc_found_stream** stream);
void cudaipc_discovery_close(cudaipc_discovery* discovery);

/* Batches */

typedef struct cudaipc_batch cudaipc_batch;

typedef enum cudaipc_dtype {
  CUDAIPC_DTYPE_FLOAT32 = 0,
  CUDAIPC_DTYPE_FLOAT16 = 1,
  CUDAIPC_DTYPE_BFLOAT16 = 2,
  CUDAIPC_DTYPE_UINT8 = 3,
  CUDAIPC_DTYPE_UINT16 = 4, /* No transform makes this or the next. */
  CUDAIPC_DTYPE_UINT32 = 5
} cudaipc_dtype;

typedef enum cudaipc_layout { CUDAIPC_LAYOUT_CHW = 0, CUDAIPC_LAYOUT_HWC = 1 } cudaipc_layout;

/* An array of [streams][frames] pictures, with no padding. Without a transform, a picture is
 * [rows][columns][channels] unsigned samples. */
typedef struct cudaipc_batch_info {
  uint32_t streams;
  uint32_t frames;
  uint32_t rows;
  uint32_t columns;
  uint32_t channels;
  uint32_t sample_bytes;
  int device;
  cudaipc_context context;
  const char* format;
  cudaipc_dtype dtype;
  cudaipc_layout layout;
  uint32_t dimensions; /* Only batch readers and decoders give an axis for `frames`. */
  uint32_t shape[5];
} cudaipc_batch_info;

/* Where a picture of a batch came from. Its point (x, y), or (y, x) if `transposed`, is
 * (x * scale[0] + offset[0], y * scale[1] + offset[1]) in its frame. */
typedef struct cudaipc_placement {
  int transposed;
  double scale[2];
  double offset[2];
  double crop[4]; /* The part of the frame that was taken: x0, y0, x1, y1. */
} cudaipc_placement;

const cudaipc_batch_info* cudaipc_batch_get_info(const cudaipc_batch* batch);

/* Gives the array, which is the caller's to read and write. The GPU may still be filling it: work
 * queued on `stream` from now on waits for that. With CUDAIPC_NO_STREAM or CUDAIPC_ALL_STREAMS,
 * this call waits instead. */
cudaipc_status cudaipc_batch_get_data(cudaipc_batch* batch, cudaipc_stream stream, void** data);

/* `row` counts the pictures in the order of the array. */
cudaipc_status cudaipc_batch_get_placement(const cudaipc_batch* batch, size_t row,
                                           cudaipc_placement* placement);
/* Maps boxes of x0, y0, x1 and y1, in place and in host memory, from a picture's pixels back to its
 * frame's, and clips them to its crop. */
cudaipc_status cudaipc_batch_to_source(const cudaipc_batch* batch, size_t row, float* boxes,
                                       size_t box_count);

/* As for a frame. */
cudaipc_status cudaipc_batch_used_on(cudaipc_batch* batch, cudaipc_stream stream);
void cudaipc_batch_release(cudaipc_batch* batch, cudaipc_stream stream);

/* Making frames into a model's input */

typedef struct cudaipc_transform cudaipc_transform;

typedef enum cudaipc_fit {
  CUDAIPC_FIT_STRETCH = 0,
  CUDAIPC_FIT_LETTERBOX = 1, /* All of the frame, centred in padding. */
  CUDAIPC_FIT_CROP = 2       /* As much of its centre as fills the output. */
} cudaipc_fit;

typedef enum cudaipc_filter {
  CUDAIPC_FILTER_BILINEAR = 0,
  CUDAIPC_FILTER_BICUBIC = 1,
  CUDAIPC_FILTER_NEAREST = 2
} cudaipc_filter;

/* A frame is turned into RGB, cropped, rotated, flipped, resized and normalised. */
typedef struct cudaipc_transform_options {
  size_t struct_size;
  uint32_t width; /* 0 = the source's, as for `height`. */
  uint32_t height;
  cudaipc_fit fit;
  const char* format; /* "RGB", "BGR" or "GRAY". */
  cudaipc_layout layout;
  cudaipc_dtype dtype; /* Floats are 0 to 1, and then (x - mean) / std. uint8 is 0 to 255. */
  float mean[3];       /* These and `pad` are in the order of the output's channels. */
  float std[3];
  float pad[3]; /* From 0 to 255, before normalising. */
  cudaipc_filter filter;
  int antialias;    /* Resize as Pillow does, and not as OpenCV does. */
  int rotate;       /* Degrees clockwise, in quarter turns. */
  int flip;         /* Swap left and right. */
  uint32_t threads; /* For frames in host memory; 0 = one for each CPU. */
} cudaipc_transform_options;

/* clang-format off */
#define CUDAIPC_TRANSFORM_OPTIONS_INIT                                                     \
  {sizeof(cudaipc_transform_options), 0, 0, CUDAIPC_FIT_STRETCH, "RGB", CUDAIPC_LAYOUT_CHW, \
   CUDAIPC_DTYPE_FLOAT32, {0, 0, 0}, {1, 1, 1}, {114, 114, 114}, CUDAIPC_FILTER_BILINEAR,   \
   0, 0, 0, 0}
/* clang-format on */

/* What one picture of a batch shows. It never gains fields, and all zeros is all of frame 0. */
typedef struct cudaipc_view {
  size_t frame; /* A position among the call's frames. */
  int has_crop;
  double crop[4]; /* x0, y0, x1, y1, in the frame's pixels. It is clipped to the frame. */
  int rotate;     /* Added to the transform's. */
  int flip;       /* The opposite of the transform's. */
} cudaipc_view;

cudaipc_status cudaipc_transform_open(const cudaipc_transform_options* options,
                                      cudaipc_transform** transform);

/* Makes a batch with a picture for each view, or for each frame if `views` is NULL. The frames must
 * lie on one device. On a GPU it queues one kernel on `stream`, which belongs to their context, or
 * on the library's own with CUDAIPC_NO_STREAM. The frames may be released at once, and go back when
 * the kernel has read them. An error names the row at fault, and then nothing has been queued. */
cudaipc_status cudaipc_transform_run(cudaipc_transform* transform, cudaipc_frame* const* frames,
                                     size_t frame_count, const cudaipc_view* views,
                                     size_t view_count, cudaipc_stream stream,
                                     cudaipc_batch** batch);
/* The same into the caller's `array`, such as a model's input binding. It lies with the frames, has
 * exactly `array_bytes`, and is written in the order of `stream`. */
cudaipc_status cudaipc_transform_run_into(cudaipc_transform* transform,
                                          cudaipc_frame* const* frames, size_t frame_count,
                                          const cudaipc_view* views, size_t view_count, void* array,
                                          size_t array_bytes, cudaipc_stream stream,
                                          cudaipc_batch** batch);

/* Its batches stay valid. */
void cudaipc_transform_close(cudaipc_transform* transform);

/* Gathering frames of several histories into one array */

typedef struct cudaipc_batch_reader cudaipc_batch_reader;

#define CUDAIPC_MAX_BATCH_FRAMES 1024 /* From each stream. */

/* Never blocks. The streams must have one size, and one format with a single plane. */
cudaipc_status cudaipc_batch_reader_open(const char* const* addresses, size_t address_count,
                                         const cudaipc_store_options* options,
                                         cudaipc_batch_reader** reader);
/* The same for streams of any sizes and formats, which `transform` makes into batches. The reader
 * keeps the transform, so its handle may be closed. */
cudaipc_status cudaipc_batch_reader_open_with(const char* const* addresses, size_t address_count,
                                              const cudaipc_store_options* options,
                                              cudaipc_transform* transform,
                                              cudaipc_batch_reader** reader);

/* Starts to gather a batch, and returns at once. `indices` holds `frames` indices for the first
 * stream, then as many for the second, and so on. */
cudaipc_status cudaipc_batch_reader_submit(cudaipc_batch_reader* reader, const uint64_t* indices,
                                           size_t frames);

/* Takes the oldest batch that was submitted. An error names its stream and ends only that batch;
 * after a time-out the batch is still to come. */
cudaipc_status cudaipc_batch_reader_get(cudaipc_batch_reader* reader, int64_t timeout_ms,
                                        cudaipc_batch** batch);

/* Like cudaipc_subscriber_take_warning(): a fallback to slower copies. */
const char* cudaipc_batch_reader_take_warning(cudaipc_batch_reader* reader);

void cudaipc_batch_reader_close(cudaipc_batch_reader* reader);

/* Gathering live streams into batches */

typedef struct cudaipc_live_batcher cudaipc_live_batcher;

typedef struct cudaipc_live_batcher_options {
  size_t struct_size;
  double max_wait_ms; /* How long a batch's first frame waits for the other cameras. */
  double align_ms;    /* How far apart its frames' clock times may lie; negative = any. */
  /* For every camera. NULL = the defaults, but with CUDAIPC_RECONNECT_ALWAYS. */
  const cudaipc_subscriber_options* subscriber;
} cudaipc_live_batcher_options;

#define CUDAIPC_LIVE_BATCHER_OPTIONS_INIT {sizeof(cudaipc_live_batcher_options), 20, -1, NULL}

/* Never blocks. The batcher keeps `transform`, which must have a width and a height. */
cudaipc_status cudaipc_live_batcher_open(const char* const* addresses, size_t address_count,
                                         const cudaipc_live_batcher_options* options,
                                         cudaipc_transform* transform,
                                         cudaipc_live_batcher** batcher);

/* A camera is known by its address, as it was given. A new one gets the last row. */
cudaipc_status cudaipc_live_batcher_add(cudaipc_live_batcher* batcher, const char* address);
cudaipc_status cudaipc_live_batcher_remove(cudaipc_live_batcher* batcher, const char* address);

/* Gives a batch with a row for each camera, once every connected one has a new frame or max_wait_ms
 * has passed. A row with no frame is all padding. One camera's failure is only a warning. Once
 * every stream is over, it returns the first one's failure, or CUDAIPC_END_OF_STREAM. */
cudaipc_status cudaipc_live_batcher_get(cudaipc_live_batcher* batcher, int64_t timeout_ms,
                                        cudaipc_batch** batch);

/* As cudaipc_subscriber_get_fd(), for cudaipc_live_batcher_get(). */
cudaipc_status cudaipc_live_batcher_get_fd(cudaipc_live_batcher* batcher, int* fd);

/* Hands over the frame of a row of such a batch, which otherwise goes with the batch. It is NULL if
 * the row has none, or it has been taken. `address` may be NULL; its text lasts as the batch does.
 */
cudaipc_status cudaipc_batch_take_frame(cudaipc_batch* batch, size_t row, const char** address,
                                        cudaipc_frame** frame);

/* A frame that no batch took counts as dropped. */
cudaipc_status cudaipc_live_batcher_get_stats(cudaipc_live_batcher* batcher, const char* address,
                                              cudaipc_subscriber_stats* stats);
const char* cudaipc_live_batcher_take_warning(cudaipc_live_batcher* batcher);
void cudaipc_live_batcher_close(cudaipc_live_batcher* batcher);

/* Reading video files */

typedef struct cudaipc_video cudaipc_video;
typedef struct cudaipc_video_reader cudaipc_video_reader;
typedef struct cudaipc_batch_request cudaipc_batch_request;
typedef struct cudaipc_batch_decoder cudaipc_batch_decoder;

#define CUDAIPC_ANY_DEVICE (-2)    /* The first GPU if there is one, and otherwise the host. */
#define CUDAIPC_DEFAULT_TRACK (-1) /* The default video track; of several, the largest. */
#define CUDAIPC_FIRST_TRACK (-2)   /* The first video track. Neither is ever cover art. */

typedef struct cudaipc_video_options {
  size_t struct_size;
  /* A pixel format, or "native" for the decoder's own. Only those of cudaipc_frame_convert() are
   * turned upright, and can be batched without a transform. */
  const char* format;
  int track; /* A stream's index in the file, or one of the two above. */
  int upright;
  const char* colorimetry; /* Such as "bt709", in place of what the file states. NULL = none. */
  int device;              /* A GPU's ordinal, CUDAIPC_HOST or CUDAIPC_ANY_DEVICE. */
  cudaipc_context
      cuda_context;    /* NULL = that GPU's primary one. See cudaipc_context_wait_unused. */
  uint64_t read_ahead; /* Bytes of frames that a reader may decode ahead; 0 = the default. */
} cudaipc_video_options;

/* clang-format off */
#define CUDAIPC_VIDEO_OPTIONS_INIT \
  {sizeof(cudaipc_video_options), "RGB", CUDAIPC_DEFAULT_TRACK, 1, NULL, CUDAIPC_ANY_DEVICE, NULL, 0}
/* clang-format on */

/* Times are nanoseconds. It may gain fields at its end. */
typedef struct cudaipc_video_info {
  uint64_t length; /* The number of frames, exactly. */
  uint32_t width;  /* This and `height` are those of frame 0, as it is given. */
  uint32_t height;
  uint32_t framerate_numerator; /* The mean, where it varies. */
  uint32_t framerate_denominator;
  uint64_t duration;
  const uint64_t* timestamps; /* One for each frame. They start at 0, and rise strictly. */
  int track;
  int rotation;          /* The stored picture is upright when turned clockwise by these degrees, */
  int mirrored;          /* and then, if this is set, flipped left to right. */
  const char* container; /* FFmpeg's names for them. */
  const char* codec;
  const char* colorimetry; /* Of the stored picture. */
  const char* warning;     /* What is wrong with a file that can still be read, or NULL. */
  uint64_t version;        /* Tells another process whether it has opened the same state of it. */
} cudaipc_video_info;

/* Never blocks: the file is indexed in the background, and CUDA is not started. `path` names a
 * file, or a folder of JPEG or PNG pictures. It is CUDAIPC_ERROR_UNAVAILABLE without FFmpeg. */
cudaipc_status cudaipc_video_open(const char* path, const cudaipc_video_options* options,
                                  cudaipc_video** video);

/* Waits for the index, or for the reason that there is none. The info lasts as the video does. The
 * calls below wait for it too, without a limit, so call this one first. */
cudaipc_status cudaipc_video_get_info(cudaipc_video* video, int64_t timeout_ms,
                                      const cudaipc_video_info** info);

/* Gives "nvdec" or "cpu", and the frames' device. It starts CUDA. Either pointer may be NULL. */
cudaipc_status cudaipc_video_get_decoder(cudaipc_video* video, const char** decoder, int* device);

/* Decodes one frame, which is writable. After a time-out, another call starts again. */
cudaipc_status cudaipc_video_get(cudaipc_video* video, uint64_t index, int64_t timeout_ms,
                                 cudaipc_frame** frame);

/* Starts to decode the frames at `indices`, in any order and with repeats, and keeps ahead of its
 * caller. With NULL, they are the `count` frames from `first` on. The reader keeps the video. */
cudaipc_status cudaipc_video_read(cudaipc_video* video, const uint64_t* indices, uint64_t first,
                                  uint64_t count, cudaipc_video_reader** reader);
/* Takes the next frame. An error is that one frame's. The end is CUDAIPC_END_OF_STREAM. */
cudaipc_status cudaipc_video_reader_get(cudaipc_video_reader* reader, int64_t timeout_ms,
                                        cudaipc_frame** frame);
void cudaipc_video_reader_close(cudaipc_video_reader* reader);

/* Starts to decode a batch with a picture for each index. `transform` may be NULL. */
cudaipc_status cudaipc_video_request_batch(cudaipc_video* video, const uint64_t* indices,
                                           size_t count, cudaipc_transform* transform,
                                           cudaipc_batch_request** request);
/* The same for copies of a store's frames, which need one size and format. They are copied during
 * cudaipc_batch_request_get(), which pins them first, and may be more than max_held. */
cudaipc_status cudaipc_store_request_batch(cudaipc_store* store, const uint64_t* indices,
                                           size_t count, cudaipc_batch_request** request);
/* Takes the batch, once. Any stream may read it at once. */
cudaipc_status cudaipc_batch_request_get(cudaipc_batch_request* request, int64_t timeout_ms,
                                         cudaipc_batch** batch);
/* Cancels what has not been decoded. */
void cudaipc_batch_request_close(cudaipc_batch_request* request);

void cudaipc_video_close(cudaipc_video* video);

/* Decodes batches from any files, each of which is opened with `options`. It keeps `transform`,
 * which may be NULL. */
cudaipc_status cudaipc_batch_decoder_open(const cudaipc_video_options* options,
                                          cudaipc_transform* transform,
                                          cudaipc_batch_decoder** decoder);

/* Starts to decode a batch, and returns at once. `indices` holds `frames` indices for the first
 * file, then as many for the second, and so on. Several batches may be in flight. */
cudaipc_status cudaipc_batch_decoder_submit(cudaipc_batch_decoder* decoder,
                                            const char* const* paths, size_t path_count,
                                            const uint64_t* indices, size_t frames);

/* Some frames of one file. It never gains fields. */
typedef struct cudaipc_clip {
  const char* path;
  const uint64_t* frames; /* Their indices, or with `has_times`, nanoseconds at which they show. */
  int has_times;
  int has_crop;
  double crop[4]; /* x0, y0, x1, y1, in the frame as it is given. It is clipped to the frame. */
  int flip;       /* The opposite of the transform's. */
} cudaipc_clip;

/* The same for clips of `frames` frames each. A clip that cannot be read does not end this batch:
 * its pictures are all zero bytes, so ask cudaipc_batch_get_clip_status() about each. */
cudaipc_status cudaipc_batch_decoder_submit_clips(cudaipc_batch_decoder* decoder,
                                                  const cudaipc_clip* clips, size_t clip_count,
                                                  size_t frames);
/* CUDAIPC_OK, or the error of the clip at that position, with its text in cudaipc_last_error(). */
cudaipc_status cudaipc_batch_get_clip_status(const cudaipc_batch* batch, size_t clip);

/* Takes the oldest batch that was submitted. An error names its file and ends only that batch;
 * after a time-out the batch is still to come. */
cudaipc_status cudaipc_batch_decoder_get(cudaipc_batch_decoder* decoder, int64_t timeout_ms,
                                         cudaipc_batch** batch);

/* Like cudaipc_subscriber_take_warning(): a file that is cut off. */
const char* cudaipc_batch_decoder_take_warning(cudaipc_batch_decoder* decoder);

void cudaipc_batch_decoder_close(cudaipc_batch_decoder* decoder);

/* Serving a video file to other processes */

typedef struct cudaipc_server cudaipc_server;

typedef struct cudaipc_server_options {
  size_t struct_size;
  /* NULL = the defaults. A turned video in a format that cannot be set `upright` is refused. */
  const cudaipc_video_options* video;
  cudaipc_ipc_mode ipc_mode; /* In host mode, the CPU decodes. */
  uint32_t perms;
  uint32_t max_clients;
  /* Decode frames when they are read, and cache them within the budget, rather than keep all. Only
   * stores and batch readers can then connect. */
  int on_demand;
  uint64_t max_frames;    /* Serve only so many from the start; 0 = all. */
  uint64_t memory_budget; /* Bytes; 0 = half of the device's memory. */
} cudaipc_server_options;

#define CUDAIPC_SERVER_OPTIONS_INIT \
  {sizeof(cudaipc_server_options), NULL, CUDAIPC_IPC_MODE_AUTO, 0600, 256, 0, 0, 0}

/* Until the file has been indexed, the mode is CUDAIPC_IPC_MODE_AUTO and the rest is 0. */
typedef struct cudaipc_server_stats {
  size_t struct_size; /* Set it to sizeof(cudaipc_server_stats). */
  cudaipc_ipc_mode ipc_mode;
  uint64_t length;
  uint64_t readable;        /* The frames that have been decoded, or on demand all. */
  uint64_t estimated_bytes; /* The least budget that would do. It is set after a refusal too. */
  uint64_t memory_budget;
  uint64_t bytes;
  const char* warning; /* As in cudaipc_video_info. It lasts as the server does. */
} cudaipc_server_stats;

/* Never blocks: the file is indexed and decoded in the background. Read it with a cudaipc_store, in
 * any process. A frame that cannot be decoded is CUDAIPC_ERROR_FRAME_FAILED there. */
cudaipc_status cudaipc_server_open(const char* path, const char* address,
                                   const cudaipc_server_options* options, cudaipc_server** server);

/* Waits until readers can connect. Once the server has failed, this call and the next give the
 * reason. A video that cannot fit is CUDAIPC_ERROR_OUT_OF_MEMORY before any frame is decoded. */
cudaipc_status cudaipc_server_wait_listening(cudaipc_server* server, int64_t timeout_ms);
/* Waits until every frame is readable. */
cudaipc_status cudaipc_server_wait_complete(cudaipc_server* server, int64_t timeout_ms);

cudaipc_status cudaipc_server_get_stats(cudaipc_server* server, cudaipc_server_stats* stats);
/* Like cudaipc_subscriber_take_warning(): frames that failed, a fallback to another mode. */
const char* cudaipc_server_take_warning(cudaipc_server* server);

/* Stops decoding, and frees the address as cudaipc_publisher_close() does. */
void cudaipc_server_close(cudaipc_server* server);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* CUDAIPC_H */
