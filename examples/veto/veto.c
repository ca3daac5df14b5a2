/* A layer that keeps files out by their names. Those that match a pattern, in any letter case,
 * cannot be made, and are hidden if they are there already.
 *
 *   cc -O2 -shared -fPIC -I crates/plugin/include -o veto.so examples/veto/veto.c
 *   tabard serve /srv -o "layer=plugin:$PWD/veto.so?.DS_Store/Thumbs.db/~*.tmp"
 *   tabard control /srv refusals */

#define _GNU_SOURCE /* for FNM_CASEFOLD */

#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tabard_plugin.h>

struct veto {
    tabard_plugin table;
    atomic_ullong refusals;
    size_t patterns_len;
    char patterns[]; /* each ended by a NUL */
};

static tabard_bytes text(const char *string) {
    return (tabard_bytes){(const uint8_t *)string, strlen(string)};
}

static bool is_vetoed(const tabard_call *call, tabard_bytes name) {
    const struct veto *veto = call->state;
    char string[NAME_MAX + 1];
    snprintf(string, sizeof string, "%.*s", (int)name.len, (const char *)name.data);
    for (size_t at = 0; at < veto->patterns_len; at += strlen(veto->patterns + at) + 1) {
        if (fnmatch(veto->patterns + at, string, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

/* TABARD_DEFAULT has the server pass the call on. */
static int judge_new_name(const tabard_call *call, tabard_bytes name) {
    struct veto *veto = call->state;
    if (!is_vetoed(call, name))
        return TABARD_DEFAULT;
    veto->refusals++;
    return EACCES;
}

/* What cannot be looked up cannot be opened, removed or renamed either. */
static int veto_lookup(const tabard_call *call, const tabard_node *dir, tabard_bytes name,
                       tabard_node *found) {
    return is_vetoed(call, name) ? ENOENT : TABARD_DOWN(call, lookup, dir, name, found);
}

static int veto_make(const tabard_call *call, const tabard_node *dir, tabard_bytes name,
                     const tabard_new *what, tabard_node *made) {
    (void)dir, (void)what, (void)made;
    return judge_new_name(call, name);
}

static int veto_link(const tabard_call *call, const tabard_node *node, const tabard_node *dir,
                     tabard_bytes name) {
    (void)node, (void)dir;
    return judge_new_name(call, name);
}

static int veto_rename(const tabard_call *call, const tabard_node *node,
                       const tabard_node *from_dir, tabard_bytes from_name,
                       const tabard_node *to_dir, tabard_bytes to_name,
                       const tabard_node *replaced) {
    (void)node, (void)from_dir, (void)from_name, (void)to_dir, (void)replaced;
    return judge_new_name(call, to_name);
}

struct filter {
    const tabard_call *call;
    const tabard_entries *out;
};

static bool filter_entry(void *state, const tabard_entry *entry) {
    const struct filter *filter = state;
    return is_vetoed(filter->call, entry->name) || filter->out->put(filter->out->state, entry);
}

static int veto_list(const tabard_call *call, const tabard_node *dir, uint64_t after,
                     const tabard_entries *out) {
    struct filter filter = {call, out};
    const tabard_entries filtered = {&filter, filter_entry};
    return TABARD_DOWN(call, list, dir, after, &filtered);
}

static int veto_control(const tabard_call *call, tabard_bytes request, const tabard_data *out) {
    const struct veto *veto = call->state;
    const tabard_bytes known = text("refusals");
    char answer[32];
    if (request.len != known.len || memcmp(request.data, known.data, known.len) != 0)
        return TABARD_DEFAULT;
    snprintf(answer, sizeof answer, "%llu", atomic_load(&veto->refusals));
    out->put(out->state, text(answer));
    return 0;
}

/* With `lookup` or `list` but no `watch`, watchers are told only that something has changed. */
static const tabard_plugin table = {
    .version = TABARD_VERSION,
    .size = sizeof table,
    .role = TABARD_LAYER,
    .destroy = free,
    .ops.lookup = veto_lookup,
    .ops.list = veto_list,
    .ops.make = veto_make,
    .ops.link = veto_link,
    .ops.rename = veto_rename,
    .ops.control = veto_control,
};

static const tabard_plugin *refuse(const tabard_host *host, const char *cause) {
    host->log(host->state, text(cause));
    return NULL;
}

const tabard_plugin *tabard_plugin_open(tabard_bytes config, uint32_t version,
                                        const tabard_host *host) {
    if (version != TABARD_VERSION)
        return &table;
    if (config.len == 0)
        return refuse(host, "give it patterns with a / between them, as in veto.so?*.exe/*.tmp");
    struct veto *veto = calloc(1, sizeof *veto + config.len + 1);
    if (veto == NULL)
        return refuse(host, "out of memory");
    veto->table = table;
    veto->table.state = veto;
    veto->patterns_len = config.len;
    for (size_t at = 0; at < config.len; at++)
        veto->patterns[at] = config.data[at] == '/' ? '\0' : (char)config.data[at];
    return &veto->table;
}
