#include "client/kmsctl/apply/report.h"

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/formats/state_fields.h"
#include "common/base/utf8.h"
#include "common/formats/json.h"

enum { MAX_PROBLEMS_SHOWN = 50 };

static const char *const action_names[] = {
    [KM_APPLY_CREATE] = "create",
    [KM_APPLY_UPDATE] = "update",
    [KM_APPLY_REMOVE] = "remove",
    [KM_APPLY_IMPORT] = "import",
};

static const char *namespace_of(const km_state_item *item) {
    return item->kind == KM_STATE_NAMESPACE ? "" : item->namespace;
}

const char *km_apply_title(km_apply *run, const km_state_item *item) {
    const char *namespace = namespace_of(item);
    char *title = km_arena_printf(run->arena, "%s %s%s%s", km_state_kinds[item->kind].noun, namespace,
                                  *namespace ? "/" : "", item->name);
    km_utf8_make_printable(title);
    return title;
}

bool km_apply_problem(km_apply *run, const km_state_item *item, km_status status) {
    if (status.code == KM_OK)
        return false;
    if (++run->problem_count > MAX_PROBLEMS_SHOWN)
        return true;

    if (!item)
        km_cli_say("%s: %s", run->path, status.message);
    else if (item->line == 0)
        km_cli_say("%s: %s, which the file leaves out: %s", run->path, km_apply_title(run, item), status.message);
    else
        km_cli_say("%s:%zu: %s: %s", run->path, item->line, km_apply_title(run, item), status.message);
    return true;
}

static void print_field(const km_state_item *item, const km_state_field *field, char sign, km_buffer *out) {
    if (!item || !km_state_field_is_set(item->message, field))
        return;
    KM_AUTO(km_buffer) text = {0};
    km_state_print_field(item->message, field, 0, &text);
    for (km_span rest = km_buffer_span(&text); rest.len > 0;) {
        km_buffer_printf(out, "  %c ", sign);
        km_buffer_append(out, km_span_split(&rest, '\n'));
        km_buffer_append_byte(out, '\n');
    }
}

static void find_changed_fields(const km_apply_change *change, km_state_fields *out) {
    const void *before = change->wanted && change->present ? change->present->message : NULL;
    km_state_differing_fields(km_apply_item(change)->message, before, out);
}

static void print_difference(const km_apply_change *change, km_buffer *out) {
    km_state_fields changed;
    find_changed_fields(change, &changed);
    for (size_t i = 0; i < changed.count; i++) {
        print_field(change->present, &changed.fields[i], '-', out);
        print_field(change->wanted, &changed.fields[i], '+', out);
    }
}

void km_apply_print_changes(km_apply *run, km_buffer *out) {
    for (const km_apply_change *change = run->changes; change < run->changes + run->change_count; change++) {
        km_buffer_printf(out, "%s %s\n", action_names[change->action], km_apply_title(run, km_apply_item(change)));
        print_difference(change, out);
    }
}

static void print_change_as_json(const km_apply_change *change, km_buffer *out) {
    const km_state_item *item = km_apply_item(change);
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "action", action_names[change->action]);
    km_json_put_text(out, "kind", km_state_kinds[item->kind].noun);
    km_json_put_text(out, "namespace", namespace_of(item));
    km_json_put_text(out, "name", item->name);
    km_json_put_uint(out, "line", item->line);

    km_state_fields changed;
    find_changed_fields(change, &changed);
    km_json_begin_array(out, "fields");
    for (size_t i = 0; i < changed.count; i++)
        km_json_put_text(out, NULL, changed.fields[i].name);
    km_json_end_array(out);

    KM_AUTO(km_buffer) difference = {0};
    print_difference(change, &difference);
    km_json_put_string(out, "difference", km_buffer_span(&difference));
    km_json_put_bool(out, "done", change->done);
    km_json_end_object(out);
}

void km_apply_print_json(km_apply *run, bool dry_run, km_buffer *out) {
    km_json_begin_object(out, NULL);
    km_json_put_bool(out, "dry_run", dry_run);
    km_json_begin_array(out, "changes");
    for (size_t i = 0; i < run->change_count; i++)
        print_change_as_json(&run->changes[i], out);
    km_json_end_array(out);
    km_json_begin_array(out, "kept_namespaces");
    for (size_t i = 0; i < run->kept_namespaces.count; i++)
        km_json_put_text(out, NULL, run->kept_namespaces.items[i].name);
    km_json_end_array(out);
    km_json_end_object(out);
    km_buffer_append_byte(out, '\n');
}
