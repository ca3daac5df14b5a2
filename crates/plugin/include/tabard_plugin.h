/* The interface between the Tabard file server and its drivers and layers. docs/plugins.md is the
 * reference. SPDX-License-Identifier: Apache-2.0
 *
 * A call returns 0, a positive errno, or TABARD_DEFAULT. Any thread may make any call, and many do
 * at once. Pointers are good until the call returns, on its own thread, and are not NULL unless
 * that is said. */

#ifndef TABARD_PLUGIN_H
#define TABARD_PLUGIN_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It changes only if plug-ins must be rebuilt. */
#define TABARD_VERSION 1

/* No failure: the server is to do what it does if the function is NULL. */
#define TABARD_DEFAULT 4096

/* Not ended by a NUL. */
typedef struct {
    const uint8_t *data;
    size_t len;
} tabard_bytes;

/* A driver's name for a file. It must outlast renames, and restarts if the file does, and never be
 * given to another file. NFSv2 has room for 16 bytes. */
typedef struct {
    uint32_t len;
    uint8_t bytes[48];
} tabard_id;

typedef struct {
    int64_t secs;
    uint32_t nanos;
} tabard_time;

/* Kinds of node: st_mode >> 12. */
enum {
    TABARD_FIFO = 1,
    TABARD_CHAR_DEVICE = 2,
    TABARD_DIRECTORY = 4,
    TABARD_BLOCK_DEVICE = 6,
    TABARD_FILE = 8,
    TABARD_SYMLINK = 10,
    TABARD_SOCKET = 12,
};

typedef struct {
    uint32_t kind;
    uint32_t mode; /* without the kind */
    uint32_t uid, gid;
    uint32_t major, minor;
    uint32_t links;
    uint64_t size;
    uint64_t used;    /* bytes of storage */
    uint64_t file_id; /* the inode number that clients show */
    uint64_t fs_id;   /* the server's own; a driver leaves it 0 */
    tabard_time atime, mtime, ctime;
    tabard_time birth; /* zero if it is not known */
} tabard_attrs;

typedef struct {
    tabard_id id;
    tabard_attrs attrs;
} tabard_node;

typedef struct {
    tabard_bytes name;
    /* Where to go on after this entry: ascending, from 1 to 2^63 - 1. It must stay good while
     * others come and go. */
    uint64_t cookie;
    /* A layer gets no id if the caller may not search the directory, and may then get only the
     * file_id of the attributes. */
    tabard_node node;
} tabard_entry;

enum {
    TABARD_SET_MODE = 1,
    TABARD_SET_UID = 2,
    TABARD_SET_GID = 4,
    TABARD_SET_SIZE = 8,
    TABARD_SET_ATIME = 16,
    TABARD_SET_MTIME = 32,
    /* Beside those two: the client asked for the present time, which takes less permission. */
    TABARD_SET_ATIME_IS_NOW = 64,
    TABARD_SET_MTIME_IS_NOW = 128,
};

typedef struct {
    uint32_t which;
    uint32_t mode, uid, gid;
    uint64_t size;
    tabard_time atime, mtime;
} tabard_set;

typedef struct {
    uint32_t kind;
    uint32_t major, minor;
    tabard_bytes target; /* of a symbolic link */
    tabard_set set;      /* a driver is always given all but the size */
} tabard_new;

/* A driver gets only SET and REMOVE. */
enum { TABARD_EDIT_SET, TABARD_EDIT_CREATE, TABARD_EDIT_REPLACE, TABARD_EDIT_REMOVE };

enum { TABARD_EXECUTE = 1, TABARD_WRITE = 2, TABARD_READ = 4 };

typedef struct {
    uint64_t total_bytes, free_bytes, available_bytes;
    uint64_t total_files, free_files;
} tabard_usage;

enum { TABARD_UNLOCKED, TABARD_SHARED, TABARD_EXCLUSIVE };

typedef struct {
    uint32_t mode;
    uint64_t first, last; /* inclusive; UINT64_MAX has no end */
} tabard_lock;

enum {
    TABARD_EVENT_LOST, /* anything may have changed */
    TABARD_EVENT_ADDED,
    TABARD_EVENT_MOVED_IN, /* from another directory */
    TABARD_EVENT_REMOVED,  /* or moved out */
    TABARD_EVENT_RENAMED,  /* within the directory */
    TABARD_EVENT_DATA,
    TABARD_EVENT_ATTRIBUTES,
};

/* A driver names the node, and for a change of names also dir and name. A layer is told only
 * names. */
typedef struct {
    uint32_t event;
    bool is_dir;
    tabard_id node, dir;
    tabard_bytes name, old_name;
} tabard_change;

/* Sinks: out->put(out->state, item) copies the item, or returns false if no more is wanted. A layer
 * that wants to see what comes from below passes down a sink of its own. */
typedef struct {
    void *state;
    bool (*put)(void *state, tabard_bytes bytes);
} tabard_data;

typedef struct {
    void *state;
    bool (*put)(void *state, const tabard_entry *entry);
} tabard_entries;

typedef struct {
    void *state;
    bool (*put)(void *state, const tabard_change *change);
} tabard_changes;

typedef struct tabard_ops tabard_ops;

/* One request, addressed to one file system. Only the server makes these, and a later one may add
 * fields. */
typedef struct tabard_call {
    const tabard_ops *ops;
    void *state;                     /* from the plug-in's table */
    const struct tabard_call *below; /* NULL in a driver */
    uint32_t uid, gid;               /* the caller, after mapping */
    const uint32_t *groups;
    size_t group_count;
} tabard_call;

/* A layer passes a request on with TABARD_DOWN(call, lookup, dir, name, found). */
#define TABARD_DOWN(call, op, ...) ((call)->below->ops->op((call)->below, __VA_ARGS__))

/* Any may be NULL. A layer then passes the call on, but see its flags. A driver must have root,
 * resolve, lookup, parent, list and read.
 *
 * A driver checks nothing: the server has made sure of permissions, of kinds, that a new name is
 * free and that a directory to be removed is empty. It makes one change to a node at a time. The
 * driver keeps links, mtime and ctime up to date. A call that changes nothing may overlap a change,
 * so its node may have shrunk or gone since the checks. */
struct tabard_ops {
    int (*root)(const tabard_call *call, tabard_node *found);
    /* The node as it is now, or ESTALE. */
    int (*resolve)(const tabard_call *call, const tabard_id *id, tabard_node *found);
    int (*lookup)(const tabard_call *call, const tabard_node *dir, tabard_bytes name,
                  tabard_node *found);
    /* The root is its own parent. */
    int (*parent)(const tabard_call *call, const tabard_node *dir, tabard_node *found);
    /* The entries that follow a cookie, or 0, without . and .., until one is not taken. */
    int (*list)(const tabard_call *call, const tabard_node *dir, uint64_t after,
                const tabard_entries *out);
    int (*read_link)(const tabard_call *call, const tabard_node *link, const tabard_data *out);
    /* Fewer than count bytes mean that the file ends there. */
    int (*read)(const tabard_call *call, const tabard_node *file, uint64_t offset, size_t count,
                const tabard_data *out);
    int (*write)(const tabard_call *call, const tabard_node *file, uint64_t offset,
                 tabard_bytes data, size_t *written);
    /* Brings the node's data, attributes and entries to stable storage. */
    int (*commit)(const tabard_call *call, const tabard_node *node);
    int (*set_attrs)(const tabard_call *call, const tabard_node *node, const tabard_set *set);
    int (*make)(const tabard_call *call, const tabard_node *dir, tabard_bytes name,
                const tabard_new *what, tabard_node *made);
    int (*link)(const tabard_call *call, const tabard_node *node, const tabard_node *dir,
                tabard_bytes name);
    /* replaced is what the new name leads to now, or NULL. */
    int (*rename)(const tabard_call *call, const tabard_node *node, const tabard_node *from_dir,
                  tabard_bytes from_name, const tabard_node *to_dir, tabard_bytes to_name,
                  const tabard_node *replaced);
    int (*remove)(const tabard_call *call, const tabard_node *node, const tabard_node *dir,
                  tabard_bytes name);
    int (*usage)(const tabard_call *call, const tabard_node *node, tabard_usage *usage);
    /* Names start with "user.", or are those of Linux's two "system.posix_acl_" attributes. */
    int (*get_xattr)(const tabard_call *call, const tabard_node *node, tabard_bytes name,
                     const tabard_data *out);
    /* Puts each name by itself. */
    int (*list_xattrs)(const tabard_call *call, const tabard_node *node, const tabard_data *out);
    int (*set_xattr)(const tabard_call *call, const tabard_node *node, tabard_bytes name,
                     tabard_bytes value, uint32_t edit);
    /* Where the next hole, or the next data, starts. Or ENXIO. */
    int (*seek)(const tabard_call *call, const tabard_node *file, uint64_t offset, bool hole,
                uint64_t *found);
    int (*allocate)(const tabard_call *call, const tabard_node *file, uint64_t offset, uint64_t len,
                    bool punch);
    /* A clone is whole or fails. For a layer, a len of 0 means all the rest. */
    int (*copy)(const tabard_call *call, const tabard_node *from, uint64_t from_offset,
                const tabard_node *to, uint64_t to_offset, uint64_t len, bool clone,
                size_t *copied);
    /* Until each open has had its close, a driver should keep a file that loses its last name. */
    int (*open)(const tabard_call *call, const tabard_node *file, uint32_t rights);
    int (*close)(const tabard_call *call, const tabard_id *file);
    /* Replaces what owner holds in the range, unless only_test. If another's lock is in the way,
     * changes nothing and fills in conflict. It must not wait. */
    int (*lock)(const tabard_call *call, const tabard_id *file, uint64_t owner,
                const tabard_lock *wanted, bool only_test, tabard_lock *conflict);
    /* For layers: the rights that the caller has. */
    int (*access)(const tabard_call *call, const tabard_node *node, uint32_t *rights);
    /* For layers: what has happened to the entries of dir since the last time. */
    int (*watch)(const tabard_call *call, const tabard_node *dir, const tabard_changes *out);
    /* For layers: the attributes to show for a node, wherever it appears. */
    int (*adjust)(const tabard_call *call, const tabard_node *node, tabard_attrs *shown);
    /* Answers the administrator's `tabard control`. No client can reach it. */
    int (*control)(const tabard_call *call, tabard_bytes request, const tabard_data *out);
};

enum { TABARD_DRIVER = 1, TABARD_LAYER = 2 };

/* A driver's flags. */
enum {
    TABARD_WRITABLE = 1,
    TABARD_XATTRS = 2,    /* it stores extended attributes, and so gets ACLs too */
    TABARD_TELLS_ALL = 4, /* it reports every change that it was not asked to make */
};

/* A layer's flags. They matter only if it has the first calls named, and lacks the others. */
enum {
    TABARD_KEEPS_DATA = 8,   /* despite read or write, seek, allocate and copy may pass it by */
    TABARD_KEEPS_NAMES = 16, /* despite lookup or list, watch may pass it by */
};

typedef struct {
    uint32_t version; /* TABARD_VERSION */
    uint32_t size;    /* sizeof(tabard_plugin), which may grow */
    uint32_t role;
    uint32_t flags;
    void *state;
    void (*destroy)(void *state); /* after the last call; may be NULL */
    tabard_ops ops;
} tabard_plugin;

/* The server. It lasts for ever, and any thread may use it at any time. */
typedef struct {
    size_t size; /* a later server may have more functions */
    void *state;
    void (*log)(void *state, tabard_bytes line);
    /* For drivers: reports a change that the server did not ask for. */
    void (*changed)(void *state, const tabard_change *change);
} tabard_host;

/* The one function that a library exports. It is called for each volume that uses the plug-in, and
 * the server copies the table at once. Unlike other bytes, config is followed by a NUL.
 *
 * To refuse, log the cause and return NULL. If version is not TABARD_VERSION, use neither config
 * nor host, and return a table that states your own: the server reports both. */
__attribute__((visibility("default"))) const tabard_plugin *
tabard_plugin_open(tabard_bytes config, uint32_t version, const tabard_host *host);

#ifdef __cplusplus
}
#endif

#endif
