// kmsctl apply and kmsctl dump: issuers, namespaces, keys, policies and roles as a file.
#include <stdio.h>

#include "client/kmsctl/apply/present.h"
#include "client/kmsctl/apply/report.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/formats/state_parse.h"
#include "client/kmsctl/formats/yaml_tree.h"
#include "common/objects/object_use.h"
#include "common/system/file.h"

static const km_option apply_options[] = {
    {"in", KM_OPTION_TEXT, "FILE", .help = "YAML or JSON, as 'kmsctl dump' prints it. - is standard input.",
     .required = true},
    {"dry-run", KM_OPTION_SWITCH, .help = "Show the difference, and change nothing."},
    {"prune", KM_OPTION_SWITCH,
     .help = "Also remove the policies, roles, issuers and keyless namespaces that the file leaves out. Never a key."},
    {0},
};

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static KM_RESULT stop_on_problems(const km_apply *run) {
    if (run->problem_count == 0)
        return KM_SUCCESS;
    return km_fail(KM_INVALID, "found %zu problem%s; nothing was changed", run->problem_count,
                   plural(run->problem_count));
}

static KM_RESULT read_file(km_cli *cli, km_apply *run) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(km_options_text(cli->options, "in"), KM_YAML_MAX_BYTES, &text));
    size_t line = 0;
    km_status status = km_state_parse(km_buffer_span(&text), run->arena, &run->wanted, &line);
    if (status.code == KM_OK) {
        km_apply_check_items(run);
    } else {
        km_cli_say("%s:%zu: %s", run->path, line, status.message);
        run->problem_count++;
    }
    return stop_on_problems(run);
}

static KM_RESULT plan(km_cli *cli, km_apply *run) {
    KM_TRY(read_file(cli, run));
    KM_TRY(km_apply_session_open(cli, &run->session));
    km_apply_survey(run);
    KM_TRY(stop_on_problems(run));
    km_apply_find_changes(run);
    km_apply_order(run);
    return stop_on_problems(run);
}

static size_t count_changes(const km_apply *run, km_apply_action action) {
    size_t count = 0;
    for (size_t i = 0; i < run->change_count; i++)
        count += run->changes[i].action == action;
    return count;
}

static void show_plan(km_cli *cli, km_apply *run) {
    KM_AUTO(km_buffer) text = {0};
    if (!km_cli_wants_json(cli))
        km_apply_print_changes(run, &text);
    km_cli_write(km_buffer_span(&text));
    fflush(stdout);
    for (size_t i = 0; i < run->kept_namespaces.count; i++)
        km_cli_say("The namespace '%s' is not in the file, but has keys, so it stays as it is.",
                   run->kept_namespaces.items[i].name);
}

static const char *consequence_of_removal(const km_state_item *item) {
    if (item->kind == KM_STATE_POLICY && ((const Pb__Policy *)item->message)->n_deny > 0)
        return ", whose denials end for the tokens that hold it";
    return item->kind == KM_STATE_NAMESPACE ? ", with its tokens" : "";
}

static KM_RESULT confirm_removals(km_cli *cli, km_apply *run) {
    size_t count = count_changes(run, KM_APPLY_REMOVE);
    if (count == 0 || km_options_switch(cli->options, "yes"))
        return KM_SUCCESS;
    // Standard output may be a pipe, so what the question is about goes where the question does.
    for (size_t i = 0; i < run->change_count; i++) {
        const km_state_item *item = run->changes[i].present;
        if (run->changes[i].action == KM_APPLY_REMOVE)
            km_cli_say("Not in the file: %s%s", km_apply_title(run, item), consequence_of_removal(item));
    }
    return km_cli_confirm(cli, "This removes %zu item%s.", count, plural(count));
}

static KM_RESULT conclude(km_apply *run, bool dry_run) {
    size_t imports = count_changes(run, KM_APPLY_IMPORT), total = run->change_count - imports, done = 0;
    for (size_t i = 0; i < run->change_count; i++)
        done += run->changes[i].done;
    if (run->problem_count > 0)
        return km_fail(KM_PRECONDITION, "stopped after %zu of %zu change%s; the next run goes on from there", done,
                       total, plural(total));

    if (total == 0)
        km_cli_say("Nothing to change.");
    else
        km_cli_say("%s %zu change%s.", dry_run ? "Would make" : "Made", total, plural(total));
    for (size_t i = 0; i < run->change_count; i++)
        if (run->changes[i].action == KM_APPLY_IMPORT)
            km_apply_problem(run, run->changes[i].wanted,
                             km_fail(KM_NOT_FOUND, "it is marked 'imported', so no key is generated in its place"));
    if (imports > 0)
        return km_fail(KM_NOT_FOUND, "%zu key%s must be imported first; then run this again", imports, plural(imports));
    return KM_SUCCESS;
}

static KM_RESULT run_apply(km_cli *cli, km_apply *run) {
    bool dry_run = km_cli_given(cli, "dry-run");
    KM_TRY(plan(cli, run));
    show_plan(cli, run);
    if (!dry_run) {
        KM_TRY(confirm_removals(cli, run));
        km_apply_execute(run);
    }

    KM_AUTO(km_buffer) json = {0};
    if (km_cli_wants_json(cli))
        km_apply_print_json(run, dry_run, &json);
    km_cli_write(km_buffer_span(&json));
    return conclude(run, dry_run);
}

static KM_RESULT apply(km_cli *cli) {
    const char *path = km_options_text(cli->options, "in");
    km_apply run = {.arena = &cli->arena,
                    .path = strcmp(path, "-") == 0 ? "(standard input)" : path,
                    .prunes = km_cli_given(cli, "prune")};
    km_status status = run_apply(cli, &run);
    km_apply_session_free(&run.session);
    return status;
}

static KM_RESULT read_all(km_apply_session *session, bool whole_cluster, km_state *state) {
    km_state namespaces = {0};
    if (whole_cluster) {
        // Release 1.0.0 has no issuers. Its dump gets no section for them, so pruning by that dump removes none.
        km_status issuers = km_present_read(session, KM_STATE_ISSUER, "", state);
        state->lists_issuers = issuers.code != KM_UNSUPPORTED;
        if (state->lists_issuers)
            KM_TRY(issuers);
        KM_TRY(km_present_read(session, KM_STATE_NAMESPACE, "", &namespaces));
    } else {
        km_present_add_namespace(&namespaces, &session->cli->arena, session->namespace);
    }

    for (size_t i = 0; i < namespaces.count; i++) {
        km_state_add(state, &session->cli->arena, "", namespaces.items[i].message);
        for (km_state_kind kind = KM_STATE_KEY; kind <= KM_STATE_ROLE; kind++)
            KM_TRY(km_present_read(session, kind, namespaces.items[i].name, state));
    }
    return KM_SUCCESS;
}

// Only their clients can make objects, so a file could not bring them back.
static void drop_objects(km_state *state) {
    size_t kept = 0;
    for (size_t i = 0; i < state->count; i++)
        if (state->items[i].kind != KM_STATE_KEY || !km_key_is_object(state->items[i].message))
            state->items[kept++] = state->items[i];
    state->count = kept;
}

static KM_RESULT dump(km_cli *cli) {
    KM_AUTO(km_apply_session) session = {0};
    KM_TRY(km_apply_session_open(cli, &session));
    bool whole_cluster = session.is_cluster_admin && !session.namespace_was_given;
    km_state state = {0};
    KM_TRY(read_all(&session, whole_cluster, &state));
    drop_objects(&state);

    // To 'apply --prune', a file with the default namespace under 'namespaces' is one of the whole cluster.
    bool at_top_level = !whole_cluster && strcmp(session.namespace, KM_DEFAULT_NAMESPACE) == 0;
    for (size_t i = 0; i < state.count; i++) {
        km_state_item *item = &state.items[i];
        if (at_top_level)
            item->namespace = "";
        Pb__Key *key = item->kind == KM_STATE_KEY ? item->message : NULL;
        if (key && strcmp(key->backend, KM_SOFTWARE_BACKEND) == 0)
            key->backend = "";
    }

    KM_AUTO(km_buffer) text = {0};
    if (km_cli_wants_json(cli))
        km_state_print_json(&state, &text);
    else
        km_state_print(&state, NULL, &text);
    km_cli_write(km_buffer_span(&text));
    return KM_SUCCESS;
}

const km_command km_apply_commands[] = {
    {.name = "apply",
     .summary = "Make issuers, namespaces, keys, policies and roles match a file.",
     .example = "kmsctl apply --in keymill.yaml --dry-run",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = apply_options,
     .run = apply},
    {.name = "dump",
     .summary = "Print the cluster's or one namespace's settings as a file for 'apply'. It holds no key material.",
     .example = "kmsctl dump > keymill.yaml",
     .traits = KM_CLI_RPC,
     .run = dump},
    {0},
};
