#include "common/options/options.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/options/config.h"
#include "common/options/option_value.h"
#include "common/options/options_help.h"
#include "common/system/file.h"

#define MAX_CONFIG_BYTES KM_MIB(1)

// Sources are read from the strongest to the weakest, and the first that has an option keeps it.
typedef enum { NOWHERE, FALLBACK, CONFIG, ENVIRONMENT, FLAG } source;

typedef struct {
    const km_option *option;
    source source;
    km_option_value value;
    char *file; // The file that a secret was read from, or NULL.
} setting;

struct km_options {
    setting *settings;
    size_t count;
    const char **operands;
    size_t operand_count;
};

static const km_option config_option = {.name = "config", .kind = KM_OPTION_TEXT};

static setting *find(const km_options *options, km_span name) {
    for (size_t i = 0; i < options->count; i++)
        if (km_span_is(name, options->settings[i].option->name))
            return &options->settings[i];
    return NULL;
}

// The secret option for which `name` is NAME-file.
static setting *find_secret_file(const km_options *options, km_span name) {
    size_t len = name.len - KM_MIN(name.len, strlen("-file"));
    setting *found = km_span_is(km_span_from(name, len), "-file") ? find(options, (km_span){name.data, len}) : NULL;
    return found && found->option->secret ? found : NULL;
}

// Puts the flag, variable or option that was being read before the message of a failure.
static KM_RESULT at(const char *place, km_status status) {
    return status.code == KM_OK ? status : km_fail(KM_INVALID, "%s: %s", place, status.message);
}

static KM_RESULT set(setting *target, source from, km_span text) {
    if (target->source > from)
        return KM_SUCCESS;
    target->source = from;
    free(target->file);
    target->file = NULL;
    return km_option_value_add(&target->value, target->option, text);
}

static KM_RESULT set_from_file(setting *target, source from, km_span path) {
    if (target->source > from)
        return KM_SUCCESS;
    KM_AUTO(km_secret) path_text = km_secret_copy(path);
    KM_AUTO(km_secret) content = {0};
    KM_TRY(km_file_read_secret((const char *)path_text.data, &content));
    KM_TRY(set(target, from, km_secret_span(&content)));
    target->file = km_text_copy(path);
    return KM_SUCCESS;
}

// A flag that names no option may still be --no-NAME, which turns a switch off.
static KM_RESULT read_negated_switch(km_options *options, km_span name, bool has_value, const char *place) {
    setting *target = km_span_starts_with(name, "no-") ? find(options, km_span_from(name, 3)) : NULL;
    if (!target || target->option->kind != KM_OPTION_SWITCH)
        return km_fail(KM_INVALID, "unknown option %s", place);
    if (has_value)
        return km_fail(KM_INVALID, "%s takes no value", place);
    return set(target, FLAG, km_span_of("false"));
}

// Reads the flag at args[*next], and moves *next past it and its value. `count` is the length of args.
static KM_RESULT read_flag(km_options *options, char **args, int count, int *next) {
    km_span word = km_span_of(args[(*next)++]);
    km_span value = word;
    km_span flag = km_span_split(&value, '=');
    km_span name = km_span_starts_with(flag, "--") ? km_span_from(flag, 2) : (km_span){0};
    bool has_value = flag.len < word.len;
    char place[160];
    snprintf(place, sizeof place, "%.*s", KM_SHOW(flag));

    setting *target = find(options, name);
    setting *secret = target ? NULL : find_secret_file(options, name);
    if (!target && !secret)
        return read_negated_switch(options, name, has_value, place);
    if (target && target->option->secret) {
        KM_AUTO(km_buffer) variable = {0};
        km_option_variable(target->option, &variable);
        return km_fail(KM_INVALID, "%s would show a secret in the list of processes; use %s-file FILE or set %s", place,
                       place, km_buffer_text(&variable));
    }
    if (!has_value && target && target->option->kind == KM_OPTION_SWITCH)
        return set(target, FLAG, km_span_of("true"));

    if (!has_value) {
        if (*next == count)
            return km_fail(KM_INVALID, "%s needs a value", place);
        value = km_span_of(args[(*next)++]);
        if (km_span_starts_with(value, "--"))
            return km_fail(KM_INVALID, "%s needs a value; write %s=VALUE for one that starts with --", place, place);
    }
    return at(place, target ? set(target, FLAG, value) : set_from_file(secret, FLAG, value));
}

static KM_RESULT read_arguments(km_options *options, int argc, char **argv) {
    bool only_operands = false;
    for (int next = 1; next < argc;) {
        const char *word = argv[next];
        if (only_operands || word[0] != '-' || word[1] == '\0') {
            options->operands[options->operand_count++] = km_text_copy(km_span_of(word));
            next++;
        } else if (strcmp(word, "--") == 0) {
            only_operands = true;
            next++;
        } else {
            KM_TRY(read_flag(options, argv, argc, &next));
        }
    }
    return KM_SUCCESS;
}

// An empty variable counts as unset, as it does to a shell.
static KM_RESULT read_variable(setting *target) {
    KM_AUTO(km_buffer) name = {0};
    KM_AUTO(km_buffer) file_name = {0};
    km_option_variable(target->option, &name);
    km_buffer_printf(&file_name, "%s_FILE", km_buffer_text(&name));
    km_span value = km_span_of(getenv(km_buffer_text(&name)));
    km_span path = km_span_of(target->option->secret ? getenv(km_buffer_text(&file_name)) : NULL);

    if (value.len > 0 && path.len > 0 && target->source < ENVIRONMENT)
        return km_fail(KM_INVALID, "both %s and %s are set; keep one", km_buffer_text(&name),
                       km_buffer_text(&file_name));
    if (path.len > 0)
        return at(km_buffer_text(&file_name), set_from_file(target, ENVIRONMENT, path));
    return value.len > 0 ? at(km_buffer_text(&name), set(target, ENVIRONMENT, km_span_trim(value))) : KM_SUCCESS;
}

static KM_RESULT read_config_lines(km_options *options, km_config *config) {
    for (;;) {
        km_span name = {0}, value = {0};
        KM_TRY(km_config_next(config, &name, &value));
        if (name.len == 0)
            return KM_SUCCESS;

        setting *plain = find(options, name);
        setting *target = plain ? plain : find_secret_file(options, name);
        if (!target || target->option == &config_option)
            return km_fail(KM_INVALID, "unknown option '%.*s'", KM_SHOW(name));
        if (target->source == CONFIG && !km_option_is_list(target->option))
            return km_fail(KM_INVALID, "%s is set twice", target->option->name);
        KM_TRY(at(target->option->name, plain ? set(target, CONFIG, value) : set_from_file(target, CONFIG, value)));
    }
}

static KM_RESULT read_config(km_options *options, const char *path) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(at("--config", km_file_read_text(path, MAX_CONFIG_BYTES, &text)));
    km_config config = {.rest = km_buffer_span(&text)};
    km_status status = read_config_lines(options, &config);
    if (status.code != KM_OK)
        return km_fail(KM_INVALID, "%.120s, line %zu: %s", path, config.line, status.message);
    return KM_SUCCESS;
}

// Gives the option its default, unless it has a value, and checks that a required option has one.
static KM_RESULT complete_setting(const km_command_line *command, setting *target) {
    const km_option *option = target->option;
    if (option->fallback)
        KM_TRY(at(option->name, set(target, FALLBACK, km_span_of(option->fallback))));
    if (!option->required || (target->value.count > 0 && target->value.items[0][0] != '\0'))
        return KM_SUCCESS;
    if (!km_option_has_variable(command, option))
        return km_fail(KM_INVALID, "--%s is required", option->name);
    KM_AUTO(km_buffer) variable = {0};
    km_option_variable(option, &variable);
    return km_fail(KM_INVALID, "--%s%s or %s is required", option->name, option->secret ? "-file" : "",
                   km_buffer_text(&variable));
}

// An operand too many is not quoted: it may be a secret that was put in the wrong place.
static KM_RESULT check_operands(const km_command_line *command, size_t count) {
    const char *wanted = command->operands && command->operands[0] ? command->operands : "only options";
    if (count < command->min_operands)
        return km_fail(KM_INVALID, "too few arguments: expected %s", wanted);
    if (count > command->max_operands)
        return km_fail(KM_INVALID, "too many arguments: expected %s", wanted);
    return KM_SUCCESS;
}

static km_options *new_options(const km_command_line *command, int argc) {
    size_t room = 1;
    for (const km_option *const *table = command->tables; table && *table; table++)
        for (const km_option *option = *table; option->name; option++)
            room++;

    km_options *options = KM_NEW(km_options);
    options->settings = km_alloc(room, sizeof *options->settings);
    options->operands = km_alloc((size_t)argc + 1, sizeof *options->operands);
    for (const km_option *const *table = command->tables; table && *table; table++)
        for (const km_option *option = *table; option->name; option++)
            if (!find(options, km_span_of(option->name)))
                options->settings[options->count++].option = option;
    if (command->is_server)
        options->settings[options->count++].option = &config_option;
    return options;
}

km_status km_options_parse(const km_command_line *command, int argc, char **argv, km_options **out) {
    KM_AUTO_PTR(km_options) options = new_options(command, argc);
    KM_TRY(read_arguments(options, argc, argv));
    KM_TRY(check_operands(command, options->operand_count));

    for (size_t i = 0; i < options->count; i++)
        if (km_option_has_variable(command, options->settings[i].option))
            KM_TRY(read_variable(&options->settings[i]));
    if (command->is_server && km_options_given(options, "config"))
        KM_TRY(read_config(options, km_options_text(options, "config")));
    for (size_t i = 0; i < options->count; i++)
        KM_TRY(complete_setting(command, &options->settings[i]));

    *out = options;
    options = NULL;
    return KM_SUCCESS;
}

static bool has_flag(int argc, char **argv, const char *flag) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], flag) == 0)
            return true;
    return false;
}

// Whether --version is the command's own option, as in "--version 3" of a key.
static bool has_version_option(const km_command_line *command) {
    KM_AUTO_PTR(km_options) options = new_options(command, 0);
    return find(options, km_span_of("version")) != NULL;
}

km_options *km_options_parse_or_exit(const km_command_line *command, int argc, char **argv) {
    if (has_flag(argc, argv, "--help") || has_flag(argc, argv, "-h")) {
        km_buffer help = {0};
        km_options_help(command, &help);
        fputs(km_buffer_text(&help), stdout);
        km_buffer_free(&help);
        exit(0);
    }
    if (has_flag(argc, argv, "--version") && !has_version_option(command)) {
        printf("%.*s %s\n", (int)strcspn(command->name, " "), command->name, KM_VERSION);
        exit(0);
    }

    km_options *options = NULL;
    km_status status = km_options_parse(command, argc, argv, &options);
    if (status.code != KM_OK) {
        fprintf(stderr, "%s: %s\nRun '%s --help' for usage.\n", command->name, status.message, command->name);
        exit(2);
    }
    return options;
}

void km_options_free(km_options **options) {
    km_options *gone = *options;
    if (!gone)
        return;
    for (size_t i = 0; i < gone->count; i++) {
        km_option_value_free(&gone->settings[i].value);
        free(gone->settings[i].file);
    }
    for (size_t i = 0; i < gone->operand_count; i++)
        free((char *)gone->operands[i]);
    free(gone->settings);
    free(gone->operands);
    free(gone);
    *options = NULL;
}

static const setting *get(const km_options *options, const char *name) {
    const setting *found = find(options, km_span_of(name));
    if (!found)
        km_panic(km_fail(KM_INTERNAL, "no table has the option '%s'", name).message);
    return found;
}

bool km_options_given(const km_options *options, const char *name) {
    return get(options, name)->source > FALLBACK;
}

const char *km_options_text(const km_options *options, const char *name) {
    return km_options_list(options, name)[0];
}

const char *km_options_file(const km_options *options, const char *name) {
    return get(options, name)->file;
}

bool km_options_switch(const km_options *options, const char *name) {
    return km_options_number(options, name) != 0;
}

int64_t km_options_number(const km_options *options, const char *name) {
    return get(options, name)->value.number;
}

const char *const *km_options_list(const km_options *options, const char *name) {
    static const char *const empty[] = {NULL};
    const km_option_value *value = &get(options, name)->value;
    return value->count > 0 ? (const char *const *)value->items : empty;
}

const char *const *km_options_operands(const km_options *options) {
    return options->operands;
}
