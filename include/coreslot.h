// coreslot decides which job starts now, which waits and which is refused.
//
// Results.   A function returns CORESLOT_OK, which is 0, or a code that coreslot_last_message()
//            explains. Outputs come last, and are written only on success.
// Pointers.  They are borrowed until the call returns, unless its "Ownership" says otherwise. NULL
//            is an error, unless the pointer is called optional.
// Handles.   Leases and tickets are plain values. One that has ended, or never was, is an error.
// Job ids.   They are opaque: compare them for equality, and keep all 64 bits.
// Options.   A struct with a `size` takes its own sizeof there. Any other field may be left zero.
// Time.      Times are in seconds. INFINITY is for ever, or never.
// Callbacks. They run inside whichever coreslot call causes them, or on the capacity's timer thread.
//            They may call coreslot. They should not block, and must not throw or longjmp.
// Forks.     In a forked child, calls on what it inherited return CORESLOT_FORKED. A manual clock
//            still moves, but only for capacities that the child makes.

#ifndef CORESLOT_H
#define CORESLOT_H

// Written by cbindgen. To update it: UPDATE_HEADER=1 cargo test -p coreslot-ffi --test header

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The version of this header.
#define CORESLOT_VERSION "0.1.0"

// What became of a call.
enum coreslot_code_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It succeeded.
    CORESLOT_OK = 0,
    // The ticket's job is still queued, and keeps its place.
    CORESLOT_PENDING = 1,
    // The job could not start at once, and was not to queue.
    CORESLOT_CAPACITY_FULL = 10,
    // The job could not start at once, and the queue is at its limit.
    CORESLOT_QUEUE_FULL = 11,
    // The job could not start at once, and the capacity has no queue.
    CORESLOT_NO_QUEUE = 12,
    // The job's minimum is more than one job may hold.
    CORESLOT_NEVER_FITS = 13,
    // The job was still queued when its time to live ran out.
    CORESLOT_EXPIRED = 14,
    // The job was cancelled.
    CORESLOT_CANCELLED = 15,
    // The caller's own timeout passed, and the job has left the queue.
    CORESLOT_TIMED_OUT = 16,
    // The capacity has spent too much of its future.
    CORESLOT_THROTTLED = 17,
    // The job's workspace is blocked.
    CORESLOT_WORKSPACE_BLOCKED = 18,
    // The capacity is paused.
    CORESLOT_PAUSED = 19,
    // A principal lacks the right, or it or the compute object is unknown.
    CORESLOT_ACCESS_DENIED = 20,
    // The lease was taken away, so its job must not start.
    CORESLOT_REVOKED = 21,
    // A figure, a name, an enum's value or a struct's size makes no sense.
    CORESLOT_INVALID = 40,
    // A pointer that is not optional was NULL.
    CORESLOT_NULL_POINTER = 41,
    // Text was not UTF-8.
    CORESLOT_NOT_UTF8 = 42,
    // The buffer was too small for the text.
    CORESLOT_SHORT_BUFFER = 43,
    // The lease, ticket or permit has ended, or never was one.
    CORESLOT_STALE_HANDLE = 44,
    // Something else is using the lease, ticket, reader or slots.
    CORESLOT_BUSY = 45,
    // No job with this id or name is in the state that the call needs.
    CORESLOT_NO_SUCH_JOB = 46,
    // A forked child used something that it inherited.
    CORESLOT_FORKED = 47,
    // A Spark application's size cannot be known from its settings, or they cannot be read.
    CORESLOT_CANNOT_SIZE = 48,
    // The call needs access to be on.
    CORESLOT_ACCESS_OFF = 49,
    // The compute object or a usage stream exists already, or access is on already.
    CORESLOT_EXISTS = 50,
    // The snapshot is damaged or too large, or is none. A file is left as it is.
    CORESLOT_BAD_SNAPSHOT = 51,
    // The snapshot is from a later release. A file is left as it is.
    CORESLOT_NEWER_SNAPSHOT = 52,
    // There is no such file, as on a first run.
    CORESLOT_NO_SNAPSHOT = 53,
    // There was no memory for another job.
    CORESLOT_OUT_OF_MEMORY = 60,
    // The timer's thread, or a usage stream's, could not be started.
    CORESLOT_NO_THREAD = 61,
    // A fault in coreslot itself. Please report it, with the message.
    CORESLOT_INTERNAL = 62,
    // A file could not be read or written, or a sink refused its records.
    CORESLOT_IO = 63,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_code_t coreslot_code_t;
#else
typedef uint32_t coreslot_code_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Whether the same call can succeed if it is made again.
enum coreslot_retry_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Not until the request or the settings change.
    CORESLOT_RETRY_NEVER,
    // Once other jobs end or an operator acts, which nobody can put a time on.
    CORESLOT_RETRY_LATER,
    // After `retry_after`, if no more usage comes.
    CORESLOT_RETRY_AFTER,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_retry_t coreslot_retry_t;
#else
typedef uint32_t coreslot_retry_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why a job may not run.
enum coreslot_denial_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The failure was not a job's denial.
    CORESLOT_NOT_DENIED,
    CORESLOT_DENIED_NO_PRINCIPAL,
    CORESLOT_DENIED_UNKNOWN_PRINCIPAL,
    CORESLOT_DENIED_UNKNOWN_COMPUTE,
    // The principal lacks Can Use.
    CORESLOT_DENIED_CANNOT_USE,
    // Interactive work named an automated object, or the reverse.
    CORESLOT_DENIED_WRONG_KIND,
    CORESLOT_DENIED_QUEUED_BEFORE_ACCESS,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_denial_t coreslot_denial_t;
#else
typedef uint32_t coreslot_denial_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A switch that may be left alone.
enum coreslot_switch_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_DEFAULT,
    CORESLOT_ON,
    CORESLOT_OFF,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_switch_t coreslot_switch_t;
#else
typedef uint32_t coreslot_switch_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How usage is paid for.
enum coreslot_billing_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The size is billed by time. Usage is smoothed against it, and throttled.
    CORESLOT_BILLING_SMOOTHED,
    // The size is billed by time, and covers all usage.
    CORESLOT_BILLING_FLAT,
    // Usage is billed as used.
    CORESLOT_BILLING_AUTOSCALE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_billing_t coreslot_billing_t;
#else
typedef uint32_t coreslot_billing_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The size of a node in a Fabric pool: 4, 8, 16, 32 or 64 cores.
enum coreslot_node_size_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_NODE_SMALL,
    CORESLOT_NODE_MEDIUM,
    CORESLOT_NODE_LARGE,
    CORESLOT_NODE_XLARGE,
    CORESLOT_NODE_XXLARGE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_node_size_t coreslot_node_size_t;
#else
typedef uint32_t coreslot_node_size_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What kind of work a job is, which decides whether it may queue.
enum coreslot_kind_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A Spark job definition, or any other batch job.
    CORESLOT_KIND_JOB,
    CORESLOT_KIND_PIPELINE,
    CORESLOT_KIND_SCHEDULED,
    // It never queues.
    CORESLOT_KIND_NOTEBOOK,
    // It never queues.
    CORESLOT_KIND_LAKEHOUSE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_kind_t coreslot_kind_t;
#else
typedef uint32_t coreslot_kind_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why a lease was taken away. Its holder should stop the job, and then release it.
enum coreslot_revocation_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_NOT_REVOKED,
    // An operator released it by force. Its cores have gone back, unless it promised to stop.
    CORESLOT_REVOKED_BY_FORCE,
    // The capacity was paused. It keeps its cores until it is released.
    CORESLOT_REVOKED_BY_PAUSE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_revocation_t coreslot_revocation_t;
#else
typedef uint32_t coreslot_revocation_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a job is waiting for.
enum coreslot_blocker_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It is not queued.
    CORESLOT_NOT_BLOCKED,
    // It is next, and running jobs hold the cores that it needs.
    CORESLOT_BLOCKED_BY_CORES,
    // Nobody may overtake the job at the head of the queue.
    CORESLOT_BLOCKED_BY_QUEUE,
    CORESLOT_BLOCKED_BY_THROTTLING,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_blocker_t coreslot_blocker_t;
#else
typedef uint32_t coreslot_blocker_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The two kinds of work, which are smoothed and throttled differently.
enum coreslot_operation_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Work that nobody is waiting on, and all Spark jobs. It is smoothed over 24 hours.
    CORESLOT_BACKGROUND,
    // Work that somebody is waiting on. It is smoothed over 10 to 128 timepoints.
    CORESLOT_INTERACTIVE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_operation_t coreslot_operation_t;
#else
typedef uint32_t coreslot_operation_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How far throttling has gone. Each stage includes the milder ones.
enum coreslot_stage_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_STAGE_NONE,
    // The 10-minute measure is above 100%: new interactive work waits 20 seconds.
    CORESLOT_STAGE_INTERACTIVE_DELAY,
    // The 60-minute measure is above 100%: new interactive work is refused.
    CORESLOT_STAGE_INTERACTIVE_REJECTION,
    // The 24-hour measure is above 100%: all new work is refused.
    CORESLOT_STAGE_BACKGROUND_REJECTION,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_stage_t coreslot_stage_t;
#else
typedef uint32_t coreslot_stage_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a capacity's size is bought.
enum coreslot_plan_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // By the second while it is on, and for at least a minute each time.
    CORESLOT_PAY_AS_YOU_GO,
    // At a discount, whether it is paused or not.
    CORESLOT_RESERVED,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_plan_t coreslot_plan_t;
#else
typedef uint32_t coreslot_plan_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Whether a workspace may start work.
enum coreslot_workspace_state_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It may, and is held to the workspace limit.
    CORESLOT_STATE_AVAILABLE,
    CORESLOT_STATE_BLOCKED,
    // It may, and is exempt from the workspace limit, though not from the capacity's.
    CORESLOT_STATE_MISSION_CRITICAL,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_workspace_state_t coreslot_workspace_state_t;
#else
typedef uint32_t coreslot_workspace_state_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a name stands for. All three kinds share one set of names.
enum coreslot_principal_kind_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_USER,
    CORESLOT_SERVICE_PRINCIPAL,
    CORESLOT_GROUP,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_principal_kind_t coreslot_principal_kind_t;
#else
typedef uint32_t coreslot_principal_kind_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How far each workload on a compute object may grow: the tier's size, or 60 to 960 DBU an hour.
enum coreslot_size_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_SIZE_DEFAULT,
    CORESLOT_SIZE_SMALL,
    CORESLOT_SIZE_MEDIUM,
    CORESLOT_SIZE_LARGE,
    CORESLOT_SIZE_XLARGE,
    CORESLOT_SIZE_XXLARGE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_size_t coreslot_size_t;
#else
typedef uint32_t coreslot_size_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a principal may do with a compute object.
enum coreslot_permission_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_NO_PERMISSION,
    // Run workloads on it.
    CORESLOT_CAN_USE,
    // Also edit it and its permissions.
    CORESLOT_CAN_MANAGE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_permission_t coreslot_permission_t;
#else
typedef uint32_t coreslot_permission_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The plan, which makes CORESLOT_SIZE_DEFAULT Medium or Large.
enum coreslot_tier_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_TIER_PREMIUM,
    CORESLOT_TIER_ENTERPRISE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_tier_t coreslot_tier_t;
#else
typedef uint32_t coreslot_tier_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a file of usage records is written.
enum coreslot_format_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    CORESLOT_CSV,
    CORESLOT_JSON_LINES,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_format_t coreslot_format_t;
#else
typedef uint32_t coreslot_format_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where usage came from: Databricks' billing_origin_product.
enum coreslot_origin_t
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The record is a gap.
    CORESLOT_ORIGIN_NONE,
    CORESLOT_ORIGIN_JOBS,
    CORESLOT_ORIGIN_DLT,
    CORESLOT_ORIGIN_INTERACTIVE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coreslot_origin_t coreslot_origin_t;
#else
typedef uint32_t coreslot_origin_t;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A pool of cores, which starts jobs strictly in order of arrival.
typedef struct coreslot_capacity_t coreslot_capacity_t;

// A clock that moves only when told to. A capacity on it has no timer thread.
typedef struct coreslot_clock_t coreslot_clock_t;

// A user or service principal whose name has been looked up. It is only a name: it proves nothing
// about the caller, and each request is checked against the rights that the name has then.
typedef struct coreslot_principal_t coreslot_principal_t;

// Keeps usage records until they are asked for.
typedef struct coreslot_reader_t coreslot_reader_t;

// A weighted semaphore of cores, which serves strictly in order of arrival. It has no job records,
// clock, timer, accounts or access.
typedef struct coreslot_slots_t coreslot_slots_t;

// A capacity's settings, accounts, access and running jobs at one moment. The queue is not in it.
typedef struct coreslot_snapshot_t coreslot_snapshot_t;

// A sized Spark application.
typedef struct coreslot_spark_t coreslot_spark_t;

// Keeps usage records flowing to a file or a sink. A capacity has one stream or reader at most.
typedef struct coreslot_stream_t coreslot_stream_t;

// Keeps a callback from coreslot_on_stage_change in force.
typedef struct coreslot_subscription_t coreslot_subscription_t;

// The figures behind a failure. Those that do not apply are 0.
typedef struct coreslot_error_t {
    // What the call returned.
    coreslot_code_t code;
    // What an HTTP service should answer. 430 is Fabric's TooManyRequestsForCapacity.
    uint32_t http_status;
    coreslot_retry_t retry;
    coreslot_denial_t denial;
    double retry_after;
    uint32_t needed_cores;
    uint32_t free_cores;
    // The cores that all jobs may hold or, for CORESLOT_NEVER_FITS, that one job may.
    uint32_t limit;
    // The jobs ahead in the queue.
    uint32_t queued;
} coreslot_error_t;

// Text in UTF-8, ended by a NUL.
typedef const char *coreslot_text_t;

// A capacity's size and settings. A field left zero has its default or, in coreslot_configure,
// stays as it is.
typedef struct coreslot_options_t {
    // sizeof(coreslot_options_t).
    size_t size;
    // Takes the size of a Fabric SKU, such as "F64". The fields below override its figures.
    coreslot_text_t sku;
    // Takes the size of Fabric's autoscale billing with this maximum, instead of a SKU.
    uint32_t autoscale_cu;
    // The base cores. With neither of the above, the burst cores too unless they are given. But in
    // coreslot_configure a burst that is above the base stays, or rises to these if they are more.
    uint32_t cores;
    // The most cores that all jobs together may hold.
    uint32_t burst_cores;
    // How many jobs may wait. The default follows the size. For none, set `no_queue`.
    uint32_t queue_limit;
    // How long a job may wait, or INFINITY. The default is 24 hours.
    double queue_ttl;
    // Whether one job may hold all the burst cores, or only the base cores. On by default.
    coreslot_switch_t job_burst;
    // Whether a job starts on its maximum, rather than its minimum. Off by default.
    coreslot_switch_t conservative;
    // Whether usage is smoothed and throttled. By default a SKU's is, and no other size's.
    coreslot_switch_t smoothing;
    // How many closed timepoints are kept. The default is 2,880. For none, set `no_history`.
    uint32_t history_timepoints;
    // Surge protection refuses background work from this 24-hour measure. INFINITY turns it off.
    double surge_rejection_percent;
    // It ends below this one. Turning the protection on takes both.
    double surge_recovery_percent;
    // Blocks a workspace that uses this share of a day's CU in 24 hours. INFINITY turns that off.
    double workspace_limit_percent;
    // How long such a block lasts. The default is INFINITY, which is until it is lifted.
    double workspace_block_for;
    bool no_queue;
    bool no_history;
    // In coreslot_configure, first puts everything but the size back to its default.
    bool reset;
    // A clock to use instead of the system's. Only a new capacity can take one.
    const struct coreslot_clock_t *clock;
} coreslot_options_t;

// The settings in force. A protection that is off has INFINITY for its figures.
typedef struct coreslot_settings_t {
    uint32_t base_cores;
    uint32_t burst_cores;
    // The most cores that one job may hold.
    uint32_t job_cap;
    // 0 is no queue.
    uint32_t queue_limit;
    double queue_ttl;
    coreslot_billing_t billing;
    uint32_t history_timepoints;
    double surge_rejection_percent;
    double surge_recovery_percent;
    double workspace_limit_percent;
    double workspace_block_for;
    bool job_burst;
    bool conservative;
} coreslot_settings_t;

// What a job asks for. It always holds its minimum plus a whole number of steps.
typedef struct coreslot_request_t {
    // sizeof(coreslot_request_t).
    size_t size;
    // The minimum, which must be given.
    uint32_t cores;
    // The most that the job can grow to. The default is `cores`.
    uint32_t max_cores;
    // The cores in a node or an executor. The default is 1.
    uint32_t step;
    coreslot_kind_t kind;
    // Queues the job while the capacity is throttled, instead of refusing it.
    bool hold_if_throttled;
    // Makes it wait for its maximum, clamped to the caps, instead of starting on its minimum.
    bool conservative;
    // Counts even a step of one core as an executor, of which a workload has at most 256.
    bool step_is_executor;
    // How many of `cores` are the driver's, which a workload's cap leaves out.
    uint32_t driver_cores;
    // The job's name in listings, which is optional. Up to 48 bytes cost no allocation.
    coreslot_text_t name;
    // The workspace that its usage counts against, which is optional.
    coreslot_text_t workspace;
    // Who runs it. Once access is on, give this or `principal`; until then these four are ignored.
    coreslot_text_t user;
    // The same, from coreslot_resolve, with no name to look up.
    const struct coreslot_principal_t *principal;
    // The compute object. The default follows the kind.
    coreslot_text_t compute;
    // One principal's jobs of one workload share its cap. It is optional.
    coreslot_text_t workload;
} coreslot_request_t;

// A running job's hold on its cores, until coreslot_release. Copies stand for the same lease, and
// one whose `handle` is 0 for none.
typedef struct coreslot_lease_t {
    uint64_t handle;
} coreslot_lease_t;

// A lease at one moment.
typedef struct coreslot_lease_info_t {
    // The job's id, as listings show it. It is opaque, and may use all 64 bits.
    uint64_t job;
    // The cores held. After a forced release that is 0.
    uint32_t cores;
    // The most that it could grow to now, were they free.
    uint32_t max_cores;
    coreslot_revocation_t revocation;
    // Whether its workload's cap, rather than a full capacity, is what keeps it from growing.
    bool is_capped;
} coreslot_lease_info_t;

// Told that a lease was taken away.
typedef void (*coreslot_revoked_t)(void *context, coreslot_revocation_t revocation);

// Frees a callback's `context`. It is called once, on any thread, after the callback's last call.
typedef void (*coreslot_destroy_t)(void *context);

// A submitted job. The ticket ends when it gives the job's outcome, whether that is a lease or a
// failure, or is cancelled. Copies stand for the same ticket, and one whose `handle` is 0 for none.
typedef struct coreslot_ticket_t {
    uint64_t handle;
} coreslot_ticket_t;

// Told a job's outcome. With CORESLOT_OK it owns `lease`; otherwise coreslot_last_message says why.
typedef void (*coreslot_ready_t)(void *context, coreslot_code_t code, struct coreslot_lease_t lease);

// Why a job is queued. It is all zero for one that is not.
typedef struct coreslot_wait_t {
    // 1 is next.
    uint32_t position;
    // The cores that it will start on.
    uint32_t needed_cores;
    // How many cores must be released before that many are free.
    uint32_t shortfall;
    coreslot_blocker_t blocked_by;
    // With CORESLOT_BLOCKED_BY_QUEUE, the job at the head.
    uint64_t head_job;
    // The cores that the jobs ahead of it will start on.
    uint64_t cores_ahead;
    double expires_in;
} coreslot_wait_t;

// How full a capacity is.
typedef struct coreslot_status_t {
    // After a resize this can be above `limit`.
    uint32_t used_cores;
    uint32_t free_cores;
    // The most cores that all jobs together may hold.
    uint32_t limit;
    uint32_t running;
    uint32_t queued;
    bool paused;
} coreslot_status_t;

// A running or queued job.
typedef struct coreslot_job_t {
    // What to cancel it or release it by.
    uint64_t id;
    // No text is NULL, but any may be empty.
    coreslot_text_t name;
    coreslot_text_t workspace;
    // These three are empty for a job that came while access was off.
    coreslot_text_t user;
    coreslot_text_t compute;
    coreslot_text_t workload;
    coreslot_kind_t kind;
    // The cores that it holds, which is 0 while it is queued.
    uint32_t cores;
    uint32_t min_cores;
    uint32_t max_cores;
    uint32_t step;
    coreslot_revocation_t revocation;
    // How long it has been queued, or was.
    double waited;
    double running_for;
    struct coreslot_wait_t wait;
} coreslot_job_t;

// Shown one job, which lasts until it returns.
typedef void (*coreslot_job_visitor_t)(void *context, const struct coreslot_job_t *job);

// Counts of jobs since the capacity was made. They only ever rise.
typedef struct coreslot_counters_t {
    // Jobs that started, at once or from the queue.
    uint64_t admitted;
    uint64_t queued;
    uint64_t expired;
    // Jobs that left the queue by a cancellation or the caller's own timeout.
    uint64_t cancelled;
    uint64_t forced;
    // The time that admitted jobs spent in the queue.
    double waited;
    // Refusals for any reason. The fields that follow give them by code.
    uint64_t refused;
    uint64_t capacity_full;
    uint64_t queue_full;
    uint64_t no_queue;
    uint64_t never_fits;
    uint64_t paused;
    uint64_t throttled;
    uint64_t workspace_blocked;
    uint64_t access_denied;
} coreslot_counters_t;

// A capacity's burst accounts. Each percentage is the share of the time ahead that is spent.
typedef struct coreslot_usage_t {
    double percent_10m;
    double percent_60m;
    double percent_24h;
    // Usage that past timepoints could not pay for.
    double carry_cu_seconds;
    // The carry and all usage booked ahead.
    double owed_cu_seconds;
    // Usage booked in the current timepoint.
    double timepoint_cu_seconds;
    // What one timepoint pays for.
    double budget_cu_seconds;
    coreslot_stage_t stage;
    // Whether surge protection is refusing background work.
    bool surge;
} coreslot_usage_t;

// One closed timepoint, and the accounts just after it closed.
typedef struct coreslot_timepoint_t {
    // On the axis of coreslot_now.
    double closed_at;
    double usage_cu_seconds;
    double budget_cu_seconds;
    double carry_cu_seconds;
    double percent_10m;
    double percent_60m;
    double percent_24h;
    coreslot_stage_t stage;
    bool surge;
} coreslot_timepoint_t;

// Shown one timepoint, which lasts until it returns.
typedef void (*coreslot_timepoint_visitor_t)(void *context,
                                             const struct coreslot_timepoint_t *timepoint);

// How long until each stage, and surge protection, begins or lifts.
typedef struct coreslot_forecast_t {
    double interactive_delay;
    double interactive_rejection;
    double background_rejection;
    double surge;
} coreslot_forecast_t;

// A change of stage, or the start or end of surge protection's refusals.
typedef struct coreslot_stage_change_t {
    // On the axis of coreslot_now.
    double at;
    coreslot_stage_t from_stage;
    coreslot_stage_t to_stage;
    bool from_surge;
    bool to_surge;
} coreslot_stage_change_t;

// Told of one change, which lasts until it returns.
typedef void (*coreslot_stage_changed_t)(void *context, const struct coreslot_stage_change_t *change);

// Where all usage has gone, in CU-seconds. `recorded` is the sum of the next four.
typedef struct coreslot_totals_t {
    double recorded;
    // Covered by the capacity's size.
    double paid;
    // Carried or booked ahead.
    double owed;
    // Billed at a pause.
    double settled;
    // Billed as used, under autoscale billing.
    double autoscaled;
    // What jobs have used in the open timepoint. It joins `recorded` when that closes.
    double accruing;
} coreslot_totals_t;

// The user's prices, in any currency.
typedef struct coreslot_prices_t {
    // sizeof(coreslot_prices_t).
    size_t size;
    // The pay-as-you-go price.
    double per_cu_hour;
    // The price under autoscale billing. The default is the same.
    double autoscale_per_cu_hour;
    // What a reservation takes off. The default is 41.
    double reservation_discount_percent;
} coreslot_prices_t;

// What a capacity has cost since it was made.
typedef struct coreslot_cost_t {
    // Its size over time.
    double capacity;
    // What its pauses settled.
    double settlements;
    // Its usage under autoscale billing.
    double autoscale;
    // The sum of those three.
    double total;
    // What a pause would add now.
    double outstanding;
} coreslot_cost_t;

// A workspace's standing against its limit.
typedef struct coreslot_workspace_t {
    coreslot_text_t name;
    coreslot_workspace_state_t state;
    double cu_seconds_24h;
    // How long its block has left: 0 if there is none, and INFINITY if it has no end.
    double blocked_for;
} coreslot_workspace_t;

// Shown one workspace, which lasts until it returns.
typedef void (*coreslot_workspace_visitor_t)(void *context,
                                             const struct coreslot_workspace_t *workspace);

// An array of texts, ended by NULL, as `argv` is.
typedef const coreslot_text_t *coreslot_texts_t;

// A user, service principal or group.
typedef struct coreslot_principal_info_t {
    coreslot_text_t name;
    // The groups that it is in, besides "All Users".
    coreslot_texts_t groups;
    coreslot_principal_kind_t kind;
    // Whether it has itself been entitled to create compute objects.
    bool can_create;
} coreslot_principal_info_t;

// Shown one principal, which lasts until it returns.
typedef void (*coreslot_principal_visitor_t)(void *context,
                                             const struct coreslot_principal_info_t *principal);

// A compute object.
typedef struct coreslot_compute_t {
    coreslot_text_t name;
    coreslot_size_t size;
    // The executor cores that each workload may hold. UINT32_MAX for "Default Interactive".
    uint32_t cap_cores;
    // Who has been granted each permission. Admins need no grant.
    coreslot_texts_t can_use;
    coreslot_texts_t can_manage;
} coreslot_compute_t;

// Shown one compute object, which lasts until it returns.
typedef void (*coreslot_compute_visitor_t)(void *context, const struct coreslot_compute_t *compute);

// What turns sizes into cores.
typedef struct coreslot_access_settings_t {
    double dbu_per_core_hour;
    coreslot_tier_t tier;
} coreslot_access_settings_t;

// What one principal's ended jobs have used on one compute object.
typedef struct coreslot_usage_total_t {
    coreslot_text_t compute;
    coreslot_text_t user;
    uint64_t jobs;
    double core_seconds;
    double dbu;
} coreslot_usage_total_t;

// Shown one total, which lasts until it returns.
typedef void (*coreslot_usage_total_visitor_t)(void *context,
                                               const struct coreslot_usage_total_t *total);

// What one job used, or a gap: the sum of jobs whose own records were lost to a slow sink.
typedef struct coreslot_record_t {
    // How many jobs a gap stands for. It is 0 in a job's own record.
    uint64_t lost_records;
    // A gap has no job, and the next three are empty. No text is NULL.
    uint64_t job;
    coreslot_text_t name;
    coreslot_text_t workload;
    coreslot_text_t workspace;
    coreslot_text_t user;
    coreslot_text_t compute;
    coreslot_origin_t origin;
    // In seconds since 1970. A gap's jobs ended between the two.
    double start;
    double end;
    // The cores held over time, the driver's included.
    double core_seconds;
    double dbu;
} coreslot_record_t;

// Takes all of `count` records and returns true, or none, and they are offered again. They last
// until it returns. It may block, and is called by one thread at a time: the stream's own, or one
// that flushes or closes the stream. It must do neither itself.
typedef bool (*coreslot_sink_t)(void *context, const struct coreslot_record_t *records, size_t count);

// Shown one record, which lasts until it returns.
typedef void (*coreslot_record_visitor_t)(void *context, const struct coreslot_record_t *record);

// Bytes that the library lends.
typedef struct coreslot_bytes_t {
    const uint8_t *data;
    size_t size;
} coreslot_bytes_t;

// How to size a Spark application.
typedef struct coreslot_spark_options_t {
    // sizeof(coreslot_spark_options_t).
    size_t size;
    // Gives a maximum, or lowers the stated one. It counts the driver and the extra cores.
    uint32_t max_cores;
    // Cores that the settings do not show, such as sidecars and resource profiles.
    uint32_t extra_cores;
    // Starts on the minimum plus what is free then, instead of queueing for the maximum.
    bool grant_available;
    // The "NAME=value" entries that spark-submit will run with. The default is this process's.
    coreslot_texts_t environment;
    // The directory that it will run in. The default is this process's.
    coreslot_text_t directory;
} coreslot_spark_options_t;

// The body of a Livy POST /batches or /sessions, and the server that it is for. The caller reads
// and writes the JSON.
typedef struct coreslot_livy_t {
    // sizeof(coreslot_livy_t).
    size_t size;
    // For Apache Livy, the server's livy.spark.master. Leave it NULL for Fabric.
    coreslot_text_t master;
    // For Apache Livy, whether the server's deploy mode is cluster.
    bool cluster_mode;
    // For Fabric, the pool that the job will run in.
    coreslot_node_size_t node_size;
    uint32_t min_nodes;
    uint32_t max_nodes;
    // The top-level fields, as names and values by turns, with numbers as text. Optional.
    coreslot_texts_t fields;
    // The entries of `conf`, likewise.
    coreslot_texts_t conf;
} coreslot_livy_t;

// What holds an application to its lease.
typedef struct coreslot_grant_t {
    // The cores that the application will use, extra cores included.
    uint32_t cores;
    // The maximum that its settings stated if it gets less, which is worth logging. Otherwise 0.
    uint32_t cut_from;
    // The command line to run, with every overriding option replaced. Empty for a Livy body.
    coreslot_texts_t args;
    // The top-level fields to set in a Livy body, as names and numbers by turns.
    coreslot_texts_t fields;
    // The properties to set in its `conf`, likewise. A command line has them already.
    coreslot_texts_t conf;
} coreslot_grant_t;

// Cores from coreslot_slots_t, until coreslot_slots_release. It may be moved but not copied:
// releasing two copies gives the cores back twice, and nothing can tell.
typedef struct coreslot_permit_t {
    // NULL if it holds nothing.
    const struct coreslot_slots_t *slots;
    // The library's.
    uint64_t opaque[2];
} coreslot_permit_t;

// How full the slots are.
typedef struct coreslot_slots_status_t {
    // After a resize this can be above `limit`.
    uint32_t used_cores;
    uint32_t free_cores;
    uint32_t limit;
    uint32_t queued;
} coreslot_slots_status_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Explains the last failure on this thread, in a sentence. Like errno, it is to be read right after
// the call that failed, or in the callback that was told of the failure.
//
// Ownership: the library's, and good until this thread's next coreslot call. Threads: any.
const char *coreslot_last_message(void);

// Gives the figures behind the last failure on this thread.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_last_error(struct coreslot_error_t *error);

// The version of the library that is loaded, such as "0.1.0".
//
// Ownership: the library's, for ever. Threads: any.
const char *coreslot_version(void);

// Makes a capacity with the published limits of a Fabric SKU, such as "F64", "P1" or "Trial".
//
// Ownership: the caller frees `*capacity` with coreslot_capacity_free. Threads: any.
coreslot_code_t coreslot_capacity_from_sku(coreslot_text_t sku,
                                           struct coreslot_capacity_t **capacity);

// Makes a capacity of any size and settings.
//
// Ownership: the caller frees `*capacity` with coreslot_capacity_free. Threads: any.
coreslot_code_t coreslot_capacity_new(const struct coreslot_options_t *options,
                                      struct coreslot_capacity_t **capacity);

// Makes another pointer to the same pool, for code that may outlive the first.
//
// Ownership: the caller frees `*clone` with coreslot_capacity_free. Threads: any.
coreslot_code_t coreslot_capacity_clone(const struct coreslot_capacity_t *capacity,
                                        struct coreslot_capacity_t **clone);

// Frees this pointer, which is optional. Leases and tickets stay good, and the queue goes on being
// served: the pool itself goes with the last of them.
//
// Ownership: takes `capacity`. Threads: any, once no other call is using this pointer.
void coreslot_capacity_free(struct coreslot_capacity_t *capacity);

// Resizes a capacity or changes its settings: all that `options` gives, or nothing if one is wrong.
// Running jobs keep their cores, and queued jobs that can no longer fit fail at once.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_configure(const struct coreslot_capacity_t *capacity,
                                   const struct coreslot_options_t *options);

// Gives the settings in force.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_settings(const struct coreslot_capacity_t *capacity,
                                  struct coreslot_settings_t *settings);

// Sets the `cores`, `max_cores` and `step` of `request` for a job on a Fabric pool. The counts
// include the driver's node.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_pool_request(coreslot_node_size_t node_size,
                                      uint32_t min_nodes,
                                      uint32_t max_nodes,
                                      struct coreslot_request_t *request);

// Starts a job if its cores are free and nobody is queued, and refuses it otherwise.
//
// Ownership: the caller ends `*lease` with coreslot_release. Threads: any.
coreslot_code_t coreslot_try_acquire(const struct coreslot_capacity_t *capacity,
                                     const struct coreslot_request_t *request,
                                     struct coreslot_lease_t *lease);

// Starts a job, blocking while it is queued. After `timeout` of real time, which may be INFINITY,
// it leaves the queue with CORESLOT_TIMED_OUT. Signals do not end the wait.
//
// Ownership: the caller ends `*lease` with coreslot_release. Threads: any.
coreslot_code_t coreslot_acquire(const struct coreslot_capacity_t *capacity,
                                 const struct coreslot_request_t *request,
                                 double timeout,
                                 struct coreslot_lease_t *lease);

// Gives a lease's cores back. If another call is using the lease, they go as that one returns.
//
// Ownership: ends `lease`, so that a second release is CORESLOT_STALE_HANDLE. Threads: any.
coreslot_code_t coreslot_release(struct coreslot_lease_t lease);

// Asks for up to `cores` more, and gives how many were granted: whole steps, and perhaps 0. This
// never waits, and grants nothing while any job is queued.
//
// Ownership: unchanged. Threads: any; CORESLOT_BUSY while another call is changing the lease.
coreslot_code_t coreslot_grow(struct coreslot_lease_t lease, uint32_t cores, uint32_t *granted);

// Gives back up to `cores`, and gives how many went: whole steps, down to the minimum.
//
// Ownership: unchanged. Threads: any; CORESLOT_BUSY while another call is changing the lease.
coreslot_code_t coreslot_shrink(struct coreslot_lease_t lease, uint32_t cores, uint32_t *freed);

// Gives a lease's job id and cores, and whether it has been taken away.
//
// Ownership: unchanged. Threads: any, and any callback.
coreslot_code_t coreslot_lease_info(struct coreslot_lease_t lease,
                                    struct coreslot_lease_info_t *info);

// Copies the job's name. `needed` is optional, and gets the bytes with the NUL even if they do not fit.
//
// Ownership: unchanged. Threads: any, and any callback.
coreslot_code_t coreslot_lease_name(struct coreslot_lease_t lease,
                                    char *buffer,
                                    size_t size,
                                    size_t *needed);

// Promises to stop the job and then release, if asked to. A forced release then revokes the lease
// but leaves it its cores, so that no job starts on them meanwhile. A second one takes them.
//
// Ownership: unchanged. Threads: any; CORESLOT_BUSY while another call is changing the lease.
coreslot_code_t coreslot_stop_before_forced_release(struct coreslot_lease_t lease);

// Calls `callback` once if the lease is taken away, or at once if it has been. A call that has
// begun on another thread may outlast coreslot_release, so let `destroy` free the context.
// Calling this again adds a callback, and replaces none.
//
// Ownership: on success takes `context`, and passes it to `destroy`, which is optional.
// Threads: any; CORESLOT_BUSY while another call is changing the lease.
coreslot_code_t coreslot_lease_on_revoked(struct coreslot_lease_t lease,
                                          coreslot_revoked_t callback,
                                          void *context,
                                          coreslot_destroy_t destroy);

// Starts or queues a job, without blocking. It starts in its turn, whether or not anybody waits.
//
// Ownership: the caller ends `*ticket` by collecting its outcome, or with coreslot_ticket_cancel.
// Threads: any.
coreslot_code_t coreslot_submit(const struct coreslot_capacity_t *capacity,
                                const struct coreslot_request_t *request,
                                struct coreslot_ticket_t *ticket);

// Collects the job's outcome, or returns CORESLOT_PENDING if it is still queued. The lease may
// have been revoked since the job started, so look at coreslot_lease_info before spawning anything.
//
// Ownership: an outcome ends `ticket`, and the caller ends `*lease` with coreslot_release.
// Threads: any; CORESLOT_BUSY while another call is collecting from the ticket.
coreslot_code_t coreslot_ticket_poll(struct coreslot_ticket_t ticket,
                                     struct coreslot_lease_t *lease);

// Like coreslot_ticket_poll, but first blocks for up to `timeout` of real time, which may be
// INFINITY. Signals do not end the wait, but a cancellation from another thread does.
//
// Ownership: an outcome ends `ticket`, and the caller ends `*lease` with coreslot_release.
// Threads: any; CORESLOT_BUSY while another call is collecting from the ticket.
coreslot_code_t coreslot_ticket_wait(struct coreslot_ticket_t ticket,
                                     double timeout,
                                     struct coreslot_lease_t *lease);

// Hands the job's outcome to `callback`. If this succeeds, that is called exactly once, even for a
// cancellation, and perhaps before this returns. Until then the ticket can be cancelled. As with
// coreslot_ticket_poll, the lease may have been revoked already.
//
// Ownership: `context` must last until the callback, which may free it. The outcome ends `ticket`.
// Threads: any; CORESLOT_BUSY while another call is collecting from the ticket.
coreslot_code_t coreslot_ticket_on_ready(struct coreslot_ticket_t ticket,
                                         coreslot_ready_t callback,
                                         void *context);

// Gives up the job's place, or its cores if it has started. If this succeeds nobody gets a lease:
// a thread that is waiting on the ticket, or its callback, gets CORESLOT_CANCELLED. If the outcome
// was collected first, this is CORESLOT_STALE_HANDLE.
//
// Ownership: ends `ticket`. Threads: any.
coreslot_code_t coreslot_ticket_cancel(struct coreslot_ticket_t ticket);

// Gives the job's id, which its lease will have too.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_ticket_job(struct coreslot_ticket_t ticket, uint64_t *job);

// Gives the job's place in the queue and what blocks it. The position is 0 once it has left.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_ticket_waiting(struct coreslot_ticket_t ticket,
                                        struct coreslot_wait_t *wait);

// Like coreslot_ticket_waiting, as a sentence. `needed` is optional, and gets the bytes with the
// NUL even if they do not fit.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_ticket_explain(struct coreslot_ticket_t ticket,
                                        char *buffer,
                                        size_t size,
                                        size_t *needed);

// Cancels a queued job, whose waiter gets CORESLOT_CANCELLED. CORESLOT_NO_SUCH_JOB if it is not queued.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_cancel(const struct coreslot_capacity_t *capacity,
                                uint64_t job);

// Takes the cores back from a job whose holder is stuck or lost, and revokes its lease. This does
// not stop the job. CORESLOT_NO_SUCH_JOB if it is not running. A holder that called
// coreslot_stop_before_forced_release keeps its cores until it releases, or until a second call.
//
// Ownership: the holder still ends its lease, and no cores go back twice. Threads: any.
coreslot_code_t coreslot_force_release(const struct coreslot_capacity_t *capacity, uint64_t job);

// Stops the capacity, and gives all that it owed. Queued jobs fail, and nothing starts. Running
// jobs are revoked, but keep their cores until they are released.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_pause(const struct coreslot_capacity_t *capacity,
                               double *settled_cu_seconds);

// Lets jobs start again after a pause, on a ledger that starts from zero.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_resume(const struct coreslot_capacity_t *capacity);

// Gives how full the capacity is.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_status(const struct coreslot_capacity_t *capacity,
                                struct coreslot_status_t *status);

// Shows `visit` the running jobs, oldest first, and then the queued ones in order. It sees a copy,
// so it may cancel or release them.
//
// Ownership: unchanged. Threads: any; `visit` runs on this one.
coreslot_code_t coreslot_jobs(const struct coreslot_capacity_t *capacity,
                              coreslot_job_visitor_t visit,
                              void *context);

// Gives what the capacity has done since it was made.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_counters(const struct coreslot_capacity_t *capacity,
                                  struct coreslot_counters_t *counters);

// Books work that holds no cores here, such as a report. Jobs are booked without being asked.
// `timepoints` is the window for interactive work, or 0 to let its size decide. `workspace` is optional.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_record_usage(const struct coreslot_capacity_t *capacity,
                                      double cu_seconds,
                                      coreslot_operation_t operation,
                                      uint32_t timepoints,
                                      coreslot_text_t workspace);

// Asks whether work that holds no cores may start. Gives how long it must wait first, which is 0
// or 20 seconds, or returns the refusal. `workspace` is optional.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_may_start(const struct coreslot_capacity_t *capacity,
                                   coreslot_operation_t operation,
                                   coreslot_text_t workspace,
                                   double *delay);

// Gives the three measures, the carry and the stage. Running jobs count up to the last timepoint.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_usage(const struct coreslot_capacity_t *capacity,
                               struct coreslot_usage_t *usage);

// Shows `visit` the latest closed timepoints, oldest first. Under flat billing none are kept.
//
// Ownership: unchanged. Threads: any; `visit` runs on this one.
coreslot_code_t coreslot_history(const struct coreslot_capacity_t *capacity,
                                 coreslot_timepoint_visitor_t visit,
                                 void *context);

// Gives how long until each stage lifts, if no more usage comes. 0 means that it is not in force.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_lifts(const struct coreslot_capacity_t *capacity,
                               struct coreslot_forecast_t *forecast);

// Gives how long until each stage begins, if the cores held now and `more_cores` were all held for
// `lasting`, which may be INFINITY. 0 means that it has begun, and INFINITY that it never would.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_onsets(const struct coreslot_capacity_t *capacity,
                                uint32_t more_cores,
                                double lasting,
                                struct coreslot_forecast_t *forecast);

// Calls `callback` at each change of stage, one at a time and in order.
//
// Ownership: on success takes `context`, and passes it to `destroy`, which is optional. The caller
// frees `*subscription` with coreslot_subscription_free. Threads: any.
coreslot_code_t coreslot_on_stage_change(const struct coreslot_capacity_t *capacity,
                                         coreslot_stage_changed_t callback,
                                         void *context,
                                         coreslot_destroy_t destroy,
                                         struct coreslot_subscription_t **subscription);

// Ends the calls, though one that has begun on another thread runs to its end. The pointer is optional.
//
// Ownership: takes `subscription`. Threads: any, the callback's included.
void coreslot_subscription_free(struct coreslot_subscription_t *subscription);

// Gives where all the usage booked so far has gone.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_totals(const struct coreslot_capacity_t *capacity,
                                struct coreslot_totals_t *totals);

// Gives what the capacity has cost since it was made.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_cost(const struct coreslot_capacity_t *capacity,
                              const struct coreslot_prices_t *prices,
                              coreslot_plan_t plan,
                              struct coreslot_cost_t *cost);

// Gives how long a pause begun now must last to save more than it settles, or INFINITY.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_pause_pays_after(const struct coreslot_capacity_t *capacity,
                                          coreslot_plan_t plan,
                                          double *seconds);

// Gives the size in CU that all usage since the capacity was made would exactly have filled.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_sku_equivalent(const struct coreslot_capacity_t *capacity, double *cu);

// Shows `visit` every workspace that has been named, in order of name.
//
// Ownership: unchanged. Threads: any; `visit` runs on this one.
coreslot_code_t coreslot_workspaces(const struct coreslot_capacity_t *capacity,
                                    coreslot_workspace_visitor_t visit,
                                    void *context);

// Blocks, unblocks or exempts a workspace. Blocking it fails its queued jobs.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_set_workspace_state(const struct coreslot_capacity_t *capacity,
                                             coreslot_text_t workspace,
                                             coreslot_workspace_state_t state);

// Blocks a workspace for a time, which may be INFINITY, and fails its queued jobs.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_block_workspace(const struct coreslot_capacity_t *capacity,
                                         coreslot_text_t workspace,
                                         double seconds);

// Turns access on for good: from now on every request needs a principal who has Can Use. Queued
// jobs fail, and running ones go on. `admins` is optional. The rate turns sizes into cores, and
// usage into DBU.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_enable_access(const struct coreslot_capacity_t *capacity,
                                       coreslot_texts_t admins,
                                       double dbu_per_core_hour);

// Checks a request's principal, as before each cell of a notebook, and starts nothing. Gives the
// request's maximum, clamped to what its workload's cap now leaves. While access is off, all pass.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_authorize(const struct coreslot_capacity_t *capacity,
                                   const struct coreslot_request_t *request,
                                   uint32_t *max_cores);

// Adds a user unless it exists, and puts it in `groups`, which are optional and added if new.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_add_user(const struct coreslot_capacity_t *capacity,
                                  coreslot_text_t name,
                                  coreslot_texts_t groups);

// Like coreslot_add_user, for a program.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_add_service_principal(const struct coreslot_capacity_t *capacity,
                                               coreslot_text_t name,
                                               coreslot_texts_t groups);

// Adds a group with no members, unless it exists.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_add_group(const struct coreslot_capacity_t *capacity,
                                   coreslot_text_t name);

// Puts a user or service principal in a group, which is added if it is new.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_add_to_group(const struct coreslot_capacity_t *capacity,
                                      coreslot_text_t member,
                                      coreslot_text_t group);

// Takes a user or service principal out of a group, and fails the queued jobs that needed it.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_remove_from_group(const struct coreslot_capacity_t *capacity,
                                           coreslot_text_t member,
                                           coreslot_text_t group);

// Removes a user, service principal or group, with its grants. Its usage totals stay.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_remove_principal(const struct coreslot_capacity_t *capacity,
                                          coreslot_text_t name);

// Entitles a principal or a group to create compute objects, or ends that.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_set_can_create(const struct coreslot_capacity_t *capacity,
                                        coreslot_text_t name,
                                        bool can_create);

// Shows `visit` every user, service principal and group, in order of name.
//
// Ownership: unchanged. Threads: any; `visit` runs on this one.
coreslot_code_t coreslot_principals(const struct coreslot_capacity_t *capacity,
                                    coreslot_principal_visitor_t visit,
                                    void *context);

// Looks up a user or service principal once, for any number of requests.
//
// Ownership: the caller frees `*principal` with coreslot_principal_free. Threads: any.
coreslot_code_t coreslot_resolve(const struct coreslot_capacity_t *capacity,
                                 coreslot_text_t name,
                                 struct coreslot_principal_t **principal);

// Frees this pointer, which is optional. Jobs that were submitted with it go on.
//
// Ownership: takes `principal`. Threads: any, once no other call is using this pointer.
void coreslot_principal_free(struct coreslot_principal_t *principal);

// Creates a compute object, which `by` then manages. Admins and the entitled may.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_create_compute(const struct coreslot_capacity_t *capacity,
                                        coreslot_text_t name,
                                        coreslot_size_t size,
                                        coreslot_text_t by);

// Changes an object's size, which binds later admissions and growth. `by` needs Can Manage.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_resize_compute(const struct coreslot_capacity_t *capacity,
                                        coreslot_text_t compute,
                                        coreslot_size_t size,
                                        coreslot_text_t by);

// Renames an object, and fails the jobs queued under the old name. `by` needs Can Manage.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_rename_compute(const struct coreslot_capacity_t *capacity,
                                        coreslot_text_t compute,
                                        coreslot_text_t name,
                                        coreslot_text_t by);

// Deletes an object, and fails its queued jobs. Its usage totals stay. `by` needs Can Manage.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_delete_compute(const struct coreslot_capacity_t *capacity,
                                        coreslot_text_t compute,
                                        coreslot_text_t by);

// Grants a principal or a group a permission in its own name, or with CORESLOT_NO_PERMISSION
// revokes it and fails the queued jobs that needed it. `by` needs Can Manage.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_set_permission(const struct coreslot_capacity_t *capacity,
                                        coreslot_text_t compute,
                                        coreslot_text_t grantee,
                                        coreslot_permission_t permission,
                                        coreslot_text_t by);

// Gives the most that a user or service principal may do with an object, by any route.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_permission(const struct coreslot_capacity_t *capacity,
                                    coreslot_text_t compute,
                                    coreslot_text_t user,
                                    coreslot_permission_t *permission);

// Shows `visit` every compute object, in order of name.
//
// Ownership: unchanged. Threads: any; `visit` runs on this one.
coreslot_code_t coreslot_computes(const struct coreslot_capacity_t *capacity,
                                  coreslot_compute_visitor_t visit,
                                  void *context);

// Changes the tier.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_set_tier(const struct coreslot_capacity_t *capacity, coreslot_tier_t tier);

// Changes the rate. Jobs that have ended keep their price.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_set_dbu_per_core_hour(const struct coreslot_capacity_t *capacity,
                                               double rate);

// Gives the rate and the tier, or returns CORESLOT_ACCESS_OFF.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_access_settings(const struct coreslot_capacity_t *capacity,
                                         struct coreslot_access_settings_t *settings);

// Makes a capacity from a TOML file. A mistake in it is CORESLOT_INVALID, with its line and column.
//
// Ownership: the caller frees `*capacity` with coreslot_capacity_free. Threads: any.
coreslot_code_t coreslot_capacity_from_file(coreslot_text_t path,
                                            struct coreslot_capacity_t **capacity);

// Like coreslot_capacity_from_file, from the text itself.
//
// Ownership: the caller frees `*capacity` with coreslot_capacity_free. Threads: any.
coreslot_code_t coreslot_capacity_from_toml(coreslot_text_t toml,
                                            struct coreslot_capacity_t **capacity);

// Replaces the settings, and access if the TOML file has any, while jobs run: whole or not at all.
// Running jobs go on, and queued jobs that it does not allow fail at once.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_apply_file(const struct coreslot_capacity_t *capacity,
                                    coreslot_text_t path);

// Like coreslot_apply_file, from the text itself.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_apply_toml(const struct coreslot_capacity_t *capacity,
                                    coreslot_text_t toml);

// Shows `visit` the exact usage of ended jobs, in order of object and then of principal.
//
// Ownership: unchanged. Threads: any; `visit` runs on this one.
coreslot_code_t coreslot_usage_totals(const struct coreslot_capacity_t *capacity,
                                      coreslot_usage_total_visitor_t visit,
                                      void *context);

// Appends the record of each job that ends from now on to a file, from a thread of its own.
//
// Ownership: the caller ends `*stream` with coreslot_stream_close. Threads: any.
coreslot_code_t coreslot_stream_to_file(const struct coreslot_capacity_t *capacity,
                                        coreslot_text_t path,
                                        coreslot_format_t format,
                                        struct coreslot_stream_t **stream);

// Like coreslot_stream_to_file, to the caller's own sink.
//
// Ownership: on success takes `context`, and passes it to `destroy`, which is optional. The caller
// ends `*stream` with coreslot_stream_close. Threads: any.
coreslot_code_t coreslot_stream_to_sink(const struct coreslot_capacity_t *capacity,
                                        coreslot_sink_t sink,
                                        void *context,
                                        coreslot_destroy_t destroy,
                                        struct coreslot_stream_t **stream);

// Writes, on this thread, the record of every job that has ended. After CORESLOT_IO none is lost.
//
// Ownership: unchanged. Threads: any, but not from the sink.
coreslot_code_t coreslot_stream_flush(const struct coreslot_stream_t *stream);

// Writes the last records and ends the stream, which is optional. CORESLOT_IO if some were lost.
//
// Ownership: takes `stream`, even if this fails. Threads: any, once no other call is using this
// pointer, but not from the sink.
coreslot_code_t coreslot_stream_close(struct coreslot_stream_t *stream);

// Keeps the record of each job that ends from now on, with no thread, for coreslot_reader_take.
//
// Ownership: the caller frees `*reader` with coreslot_reader_free. Threads: any.
coreslot_code_t coreslot_reader_new(const struct coreslot_capacity_t *capacity,
                                    struct coreslot_reader_t **reader);

// Shows `visit` the records that wait, once each, and a gap for any that found no room.
//
// Ownership: unchanged. Threads: any; CORESLOT_BUSY while another call is taking.
coreslot_code_t coreslot_reader_take(const struct coreslot_reader_t *reader,
                                     coreslot_record_visitor_t visit,
                                     void *context);

// Frees a reader, and the records that it has not taken. The pointer is optional.
//
// Ownership: takes `reader`. Threads: any, once no other call is using this pointer.
void coreslot_reader_free(struct coreslot_reader_t *reader);

// Gives the reading of the capacity's clock, whether that is the system's or a manual one.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_now(const struct coreslot_capacity_t *capacity, double *seconds);

// Makes a manual clock that reads zero.
//
// Ownership: the caller frees `*clock` with coreslot_clock_free. Threads: any.
coreslot_code_t coreslot_clock_new(struct coreslot_clock_t **clock);

// Moves the clock on, and does all that falls due on the way, in order.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_clock_advance(const struct coreslot_clock_t *clock, double seconds);

// Gives the reading at which a capacity on this clock next has something to do, or INFINITY.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_clock_next_due(const struct coreslot_clock_t *clock, double *seconds);

// Frees this pointer, which is optional. For capacities on the clock, time then stands still.
//
// Ownership: takes `clock`. Threads: any, once no other call is using this pointer.
void coreslot_clock_free(struct coreslot_clock_t *clock);

// Takes a snapshot, from which a later process can go on. It holds no job up.
//
// Ownership: the caller frees `*snapshot` with coreslot_snapshot_free. Threads: any.
coreslot_code_t coreslot_snapshot(const struct coreslot_capacity_t *capacity,
                                  struct coreslot_snapshot_t **snapshot);

// Gives the bytes to store.
//
// Ownership: the snapshot's, and good until it is freed. Threads: any.
coreslot_code_t coreslot_snapshot_bytes(const struct coreslot_snapshot_t *snapshot,
                                        struct coreslot_bytes_t *bytes);

// Reads and checks all of a snapshot, from this release or any earlier one.
//
// Ownership: the caller frees `*snapshot` with coreslot_snapshot_free. Threads: any.
coreslot_code_t coreslot_snapshot_from_bytes(const void *data,
                                             size_t size,
                                             struct coreslot_snapshot_t **snapshot);

// Puts a snapshot in a file that only its owner can read. A crash leaves the old one or the new.
// A file that is there is replaced only if it is empty, or a snapshot that this release can read.
// A later snapshot that was taken of the same capacity is left there, so any thread may save.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_snapshot_save(const struct coreslot_snapshot_t *snapshot,
                                       coreslot_text_t path);

// Like coreslot_snapshot_from_bytes, from a file. CORESLOT_NO_SNAPSHOT if there is no such file.
//
// Ownership: the caller frees `*snapshot` with coreslot_snapshot_free. Threads: any.
coreslot_code_t coreslot_snapshot_load(coreslot_text_t path, struct coreslot_snapshot_t **snapshot);

// Gives when it was taken, in seconds since 1970.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_snapshot_taken_at(const struct coreslot_snapshot_t *snapshot,
                                           double *seconds);

// Frees this pointer, which is optional.
//
// Ownership: takes `snapshot`. Threads: any, once no other call is using this pointer.
void coreslot_snapshot_free(struct coreslot_snapshot_t *snapshot);

// Makes a capacity that goes on from a snapshot, with the time since accounted for. Running jobs
// that have a name hold their cores, unclaimed; the rest count as having ended.
//
// `clock` is optional. It tells the time since if the snapshot was taken on a manual clock too, and
// is advanced first if it reads too little to have seen the capacity's past.
//
// Ownership: the caller frees `*capacity` with coreslot_capacity_free. Threads: any.
coreslot_code_t coreslot_restore(const struct coreslot_snapshot_t *snapshot,
                                 const struct coreslot_clock_t *clock,
                                 struct coreslot_capacity_t **capacity);

// Like coreslot_restore, as if `elapsed` had passed, up to 100 years.
//
// Ownership: the caller frees `*capacity` with coreslot_capacity_free. Threads: any.
coreslot_code_t coreslot_restore_after(const struct coreslot_snapshot_t *snapshot,
                                       const struct coreslot_clock_t *clock,
                                       double elapsed,
                                       struct coreslot_capacity_t **capacity);

// Like coreslot_jobs, for the restored jobs that nobody has adopted. Each holds its cores and
// accrues until it is adopted and released, or released by force.
//
// Ownership: unchanged. Threads: any; `visit` runs on this one.
coreslot_code_t coreslot_unclaimed(const struct coreslot_capacity_t *capacity,
                                   coreslot_job_visitor_t visit,
                                   void *context);

// Takes over the unclaimed job whose name is `key`, or the oldest of several.
// CORESLOT_NO_SUCH_JOB if there is none.
//
// Ownership: the caller ends `*lease` with coreslot_release. Threads: any.
coreslot_code_t coreslot_adopt(const struct coreslot_capacity_t *capacity,
                               coreslot_text_t key,
                               struct coreslot_lease_t *lease);

// Seats a job that is already running on `cores`, even above the limit, while the capacity is
// throttled or paused, or against its workspace's block or its principal's rights. It accrues from
// now on; `running_for` is only its age.
//
// Ownership: the caller ends `*lease` with coreslot_release. Threads: any.
coreslot_code_t coreslot_reinstate(const struct coreslot_capacity_t *capacity,
                                   const struct coreslot_request_t *request,
                                   uint32_t cores,
                                   double running_for,
                                   struct coreslot_lease_t *lease);

// Sizes the application that spark-submit would start with `args`, which may begin with the program.
// Like Spark, it reads the environment and properties files, and runs spark-env.sh if there is
// one. `options` is optional.
//
// Ownership: the caller frees `*spark` with coreslot_spark_free.
// Threads: any, while none is changing the environment.
coreslot_code_t coreslot_spark_from_args(const struct coreslot_capacity_t *capacity,
                                         coreslot_texts_t args,
                                         const struct coreslot_spark_options_t *options,
                                         struct coreslot_spark_t **spark);

// Sizes the application that a Livy body would start. `options` is optional.
//
// Ownership: the caller frees `*spark` with coreslot_spark_free. Threads: any.
coreslot_code_t coreslot_spark_from_livy(const struct coreslot_capacity_t *capacity,
                                         const struct coreslot_livy_t *livy,
                                         const struct coreslot_spark_options_t *options,
                                         struct coreslot_spark_t **spark);

// Sets the figures of `request`, and `conservative` and `step_is_executor`, so that it waits for as
// much as the application states and its workload's cap leaves. The other fields stay as they are.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_spark_request(const struct coreslot_spark_t *spark,
                                       struct coreslot_request_t *request);

// Gives the settings that hold the application to `lease`. With `grant_available`, this first grows
// the lease by what is free. A lease that has been taken away is CORESLOT_REVOKED.
//
// Ownership: the caller frees `*grant` with coreslot_grant_free, and still ends `lease`.
// Threads: any; CORESLOT_BUSY while another call is changing the lease.
coreslot_code_t coreslot_spark_apply(const struct coreslot_spark_t *spark,
                                     struct coreslot_lease_t lease,
                                     struct coreslot_grant_t **grant);

// Frees a grant and its texts. The pointer is optional.
//
// Ownership: takes `grant`. Threads: any.
void coreslot_grant_free(struct coreslot_grant_t *grant);

// Frees a sized application. The pointer is optional.
//
// Ownership: takes `spark`. Threads: any, once no other call is using this pointer.
void coreslot_spark_free(struct coreslot_spark_t *spark);

// Makes `cores` available, with room for `queue_limit` waiters.
//
// Ownership: the caller frees `*slots` with coreslot_slots_free. Threads: any.
coreslot_code_t coreslot_slots_new(uint32_t cores,
                                   uint32_t queue_limit,
                                   struct coreslot_slots_t **slots);

// Takes cores if they are free and nobody is queued, and refuses otherwise.
//
// Ownership: the caller ends `*permit` with coreslot_slots_release. Threads: any.
coreslot_code_t coreslot_slots_try_acquire(const struct coreslot_slots_t *slots,
                                           uint32_t cores,
                                           struct coreslot_permit_t *permit);

// Takes cores, blocking until it is this caller's turn. After `timeout`, which may be INFINITY, it
// leaves the queue with CORESLOT_TIMED_OUT. Signals do not end the wait.
//
// Ownership: the caller ends `*permit` with coreslot_slots_release. Threads: any.
coreslot_code_t coreslot_slots_acquire(const struct coreslot_slots_t *slots,
                                       uint32_t cores,
                                       double timeout,
                                       struct coreslot_permit_t *permit);

// Gives a permit's cores back.
//
// Ownership: clears `*permit`, so that a second release is CORESLOT_STALE_HANDLE.
// Threads: any, but one at a time for each permit.
coreslot_code_t coreslot_slots_release(struct coreslot_permit_t *permit);

// Gives the cores that a permit holds.
//
// Ownership: unchanged. Threads: any, while no call is changing the permit.
coreslot_code_t coreslot_permit_cores(const struct coreslot_permit_t *permit, uint32_t *cores);

// Moves `cores` to a permit of their own, so that they can go back sooner. `permit` must keep some.
//
// Ownership: the caller ends `*part` with coreslot_slots_release.
// Threads: any, but one at a time for each permit.
coreslot_code_t coreslot_permit_split(struct coreslot_permit_t *permit,
                                      uint32_t cores,
                                      struct coreslot_permit_t *part);

// Moves the cores of `other`, which must be from the same slots, to `permit`.
//
// Ownership: on success clears `*other`. Threads: any, but one at a time for each permit.
coreslot_code_t coreslot_permit_merge(struct coreslot_permit_t *permit,
                                      struct coreslot_permit_t *other);

// Changes the limit. Holders keep their cores, and waiters who no longer fit fail at once.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_slots_resize(const struct coreslot_slots_t *slots, uint32_t cores);

// Changes how many may wait. Those already waiting keep their places.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_slots_set_queue_limit(const struct coreslot_slots_t *slots,
                                               uint32_t queue_limit);

// While held, no cores are given out: waiters keep their places, and attempts are refused.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_slots_set_held(const struct coreslot_slots_t *slots, bool held);

// Gives how full the slots are. Each figure is true of a slightly different instant.
//
// Ownership: unchanged. Threads: any.
coreslot_code_t coreslot_slots_status(const struct coreslot_slots_t *slots,
                                      struct coreslot_slots_status_t *status);

// Frees the slots, or returns CORESLOT_BUSY if permits are still out. The pointer is optional.
//
// Ownership: on success takes `slots`. Threads: any, once no other call is using the slots.
coreslot_code_t coreslot_slots_free(struct coreslot_slots_t *slots);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CORESLOT_H */
