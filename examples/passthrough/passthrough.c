/* A layer that passes every call on, and changes nothing. It is a starting point for your own:
 * delete the functions that you do not need.
 *
 *   cc -O2 -shared -fPIC -I crates/plugin/include -o pass.so examples/passthrough/passthrough.c
 *   tabard serve /srv -o layer=plugin:$PWD/pass.so */

#include <tabard_plugin.h>

static int pass_root(const tabard_call *call, tabard_node *found) {
    return TABARD_DOWN(call, root, found);
}

static int pass_resolve(const tabard_call *call, const tabard_id *id, tabard_node *found) {
    return TABARD_DOWN(call, resolve, id, found);
}

static int pass_lookup(const tabard_call *call, const tabard_node *dir, tabard_bytes name,
                       tabard_node *found) {
    return TABARD_DOWN(call, lookup, dir, name, found);
}

static int pass_parent(const tabard_call *call, const tabard_node *dir, tabard_node *found) {
    return TABARD_DOWN(call, parent, dir, found);
}

static int pass_list(const tabard_call *call, const tabard_node *dir, uint64_t after,
                     const tabard_entries *out) {
    return TABARD_DOWN(call, list, dir, after, out);
}

static int pass_read_link(const tabard_call *call, const tabard_node *link,
                          const tabard_data *out) {
    return TABARD_DOWN(call, read_link, link, out);
}

/* Given the same sink, the server can still send the file without copying it. */
static int pass_read(const tabard_call *call, const tabard_node *file, uint64_t offset,
                     size_t count, const tabard_data *out) {
    return TABARD_DOWN(call, read, file, offset, count, out);
}

static int pass_write(const tabard_call *call, const tabard_node *file, uint64_t offset,
                      tabard_bytes data, size_t *written) {
    return TABARD_DOWN(call, write, file, offset, data, written);
}

static int pass_commit(const tabard_call *call, const tabard_node *node) {
    return TABARD_DOWN(call, commit, node);
}

static int pass_set_attrs(const tabard_call *call, const tabard_node *node, const tabard_set *set) {
    return TABARD_DOWN(call, set_attrs, node, set);
}

static int pass_make(const tabard_call *call, const tabard_node *dir, tabard_bytes name,
                     const tabard_new *what, tabard_node *made) {
    return TABARD_DOWN(call, make, dir, name, what, made);
}

static int pass_link(const tabard_call *call, const tabard_node *node, const tabard_node *dir,
                     tabard_bytes name) {
    return TABARD_DOWN(call, link, node, dir, name);
}

static int pass_rename(const tabard_call *call, const tabard_node *node,
                       const tabard_node *from_dir, tabard_bytes from_name,
                       const tabard_node *to_dir, tabard_bytes to_name,
                       const tabard_node *replaced) {
    return TABARD_DOWN(call, rename, node, from_dir, from_name, to_dir, to_name, replaced);
}

static int pass_remove(const tabard_call *call, const tabard_node *node, const tabard_node *dir,
                       tabard_bytes name) {
    return TABARD_DOWN(call, remove, node, dir, name);
}

static int pass_usage(const tabard_call *call, const tabard_node *node, tabard_usage *usage) {
    return TABARD_DOWN(call, usage, node, usage);
}

static int pass_get_xattr(const tabard_call *call, const tabard_node *node, tabard_bytes name,
                          const tabard_data *out) {
    return TABARD_DOWN(call, get_xattr, node, name, out);
}

static int pass_list_xattrs(const tabard_call *call, const tabard_node *node,
                            const tabard_data *out) {
    return TABARD_DOWN(call, list_xattrs, node, out);
}

static int pass_set_xattr(const tabard_call *call, const tabard_node *node, tabard_bytes name,
                          tabard_bytes value, uint32_t edit) {
    return TABARD_DOWN(call, set_xattr, node, name, value, edit);
}

static int pass_seek(const tabard_call *call, const tabard_node *file, uint64_t offset, bool hole,
                     uint64_t *found) {
    return TABARD_DOWN(call, seek, file, offset, hole, found);
}

static int pass_allocate(const tabard_call *call, const tabard_node *file, uint64_t offset,
                         uint64_t len, bool punch) {
    return TABARD_DOWN(call, allocate, file, offset, len, punch);
}

static int pass_copy(const tabard_call *call, const tabard_node *from, uint64_t from_offset,
                     const tabard_node *to, uint64_t to_offset, uint64_t len, bool clone,
                     size_t *copied) {
    return TABARD_DOWN(call, copy, from, from_offset, to, to_offset, len, clone, copied);
}

static int pass_open(const tabard_call *call, const tabard_node *file, uint32_t rights) {
    return TABARD_DOWN(call, open, file, rights);
}

static int pass_close(const tabard_call *call, const tabard_id *file) {
    return TABARD_DOWN(call, close, file);
}

static int pass_lock(const tabard_call *call, const tabard_id *file, uint64_t owner,
                     const tabard_lock *wanted, bool only_test, tabard_lock *conflict) {
    return TABARD_DOWN(call, lock, file, owner, wanted, only_test, conflict);
}

static int pass_access(const tabard_call *call, const tabard_node *node, uint32_t *rights) {
    return TABARD_DOWN(call, access, node, rights);
}

static int pass_watch(const tabard_call *call, const tabard_node *dir, const tabard_changes *out) {
    return TABARD_DOWN(call, watch, dir, out);
}

static int pass_control(const tabard_call *call, tabard_bytes request, const tabard_data *out) {
    return TABARD_DOWN(call, control, request, out);
}

static const tabard_plugin table = {
    .version = TABARD_VERSION,
    .size = sizeof table,
    .role = TABARD_LAYER,
    .ops.root = pass_root,
    .ops.resolve = pass_resolve,
    .ops.lookup = pass_lookup,
    .ops.parent = pass_parent,
    .ops.list = pass_list,
    .ops.read_link = pass_read_link,
    .ops.read = pass_read,
    .ops.write = pass_write,
    .ops.commit = pass_commit,
    .ops.set_attrs = pass_set_attrs,
    .ops.make = pass_make,
    .ops.link = pass_link,
    .ops.rename = pass_rename,
    .ops.remove = pass_remove,
    .ops.usage = pass_usage,
    .ops.get_xattr = pass_get_xattr,
    .ops.list_xattrs = pass_list_xattrs,
    .ops.set_xattr = pass_set_xattr,
    .ops.seek = pass_seek,
    .ops.allocate = pass_allocate,
    .ops.copy = pass_copy,
    .ops.open = pass_open,
    .ops.close = pass_close,
    .ops.lock = pass_lock,
    .ops.access = pass_access,
    .ops.watch = pass_watch,
    .ops.control = pass_control,
};

const tabard_plugin *tabard_plugin_open(tabard_bytes config, uint32_t version,
                                        const tabard_host *host) {
    (void)config, (void)version, (void)host;
    return &table;
}
