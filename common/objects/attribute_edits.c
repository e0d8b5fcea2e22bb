#include "common/objects/attribute_edits.h"

#include "common/objects/object_life.h"

#define SERVER_VENDOR "y"

// One attribute that is being given or edited, and the list that it goes into.
typedef struct {
    km_arena *arena;
    km_object_fault *fault;
    km_attributes *list;
    const Pb__Attribute *attribute;
    const km_attribute_rule *rule; // NULL for a vendor's attribute.
    km_attribute_setting setting;
    const char *label;
    bool exportable; // Of the key that is edited.
} target;

#define FAIL(at, cause, code, ...) (*(at)->fault = KM_OBJECT_FAULT_##cause, km_fail(code, __VA_ARGS__))

// Also refuses what no caller may ever set.
static KM_RESULT choose_attribute(target *at, const Pb__Attribute *attribute) {
    KM_TRY(km_attribute_check_name(attribute, &at->rule));
    at->attribute = attribute;
    at->label = km_attribute_label(attribute, at->arena);
    if (at->rule)
        at->setting = at->rule->setting;
    else
        at->setting = strcmp(attribute->vendor, SERVER_VENDOR) == 0 ? KM_SET_BY_SERVER : KM_SET_ANY_TIME;

    if (at->setting == KM_SET_REFUSED)
        return km_fail(KM_INVALID, "Keymill would not act on the attribute '%s'; leave it out", at->label);
    if (at->setting == KM_SET_BY_SERVER)
        return FAIL(at, READ_ONLY, KM_INVALID, "only the server sets the attribute '%s'", at->label);
    if (at->setting == KM_SET_BY_REVOCATION)
        return FAIL(at, READ_ONLY, KM_INVALID, "only a revocation sets the attribute '%s'", at->label);
    return KM_SUCCESS;
}

static bool is_instance(const target *at, size_t place) {
    return km_attribute_same_name(at->list->items[place], at->attribute);
}

static size_t count_instances(const target *at) {
    size_t count = 0;
    for (size_t i = 0; i < at->list->count; i++)
        count += is_instance(at, i);
    return count;
}

static bool has_index(const target *at, uint32_t index) {
    for (size_t i = 0; i < at->list->count; i++)
        if (at->list->items[i]->index == index && is_instance(at, i))
            return true;
    return false;
}

// The lowest, because a client of KMIP 1.x that gives no index means 0.
static uint32_t free_index(const target *at) {
    uint32_t index = 0;
    while (has_index(at, index))
        index++;
    return index;
}

// The store keeps Names apart between objects, and this does within one.
static KM_RESULT check_name_is_new(const target *at, const Pb__Attribute *added, const Pb__Attribute *replaced) {
    if (!km_attribute_is(added, KM_TAG_NAME))
        return KM_SUCCESS;
    const char *text = km_attribute_field(added, KM_TAG_NAME_VALUE)->text;
    for (size_t i = 0; i < at->list->count; i++) {
        const Pb__Attribute *other = at->list->items[i];
        if (other != replaced && is_instance(at, i) &&
            km_span_is(km_attribute_value_bytes(km_attribute_field(other, KM_TAG_NAME_VALUE)), text))
            return FAIL(at, NAME_TAKEN, KM_EXISTS, "the key has the Name '%.128s' already", text);
    }
    return KM_SUCCESS;
}

static KM_RESULT add_instance(const target *at, Pb__Attribute *added) {
    if (at->rule && !at->rule->multiple && count_instances(at) > 0)
        return FAIL(at, SINGLE_VALUED, KM_INVALID, "the attribute '%s' can have only one value", at->label);
    KM_TRY(check_name_is_new(at, added, NULL));
    added->index = free_index(at);
    km_attributes_append(at->arena, at->list, added);

    // Instances stay in the order of their indexes, because clients take the first for index 0, and so does a copy.
    Pb__Attribute **items = at->list->items;
    size_t place = at->list->count - 1;
    for (size_t i = place; i-- > 0;)
        if (is_instance(at, i) && items[i]->index > added->index) {
            items[place] = items[i];
            items[i] = added;
            place = i;
        }
    return KM_SUCCESS;
}

km_status km_attributes_accept(km_attributes given, km_arena *arena, km_attributes *out, km_object_fault *fault) {
    if (given.count > KM_MAX_ATTRIBUTES)
        return km_fail(KM_INVALID, "a key has at most %d attributes", KM_MAX_ATTRIBUTES);
    km_attributes list = {0};
    target at = {.arena = arena, .fault = fault, .list = &list};
    for (size_t i = 0; i < given.count; i++) {
        KM_TRY(choose_attribute(&at, given.items[i]));
        Pb__Attribute *checked = NULL;
        KM_TRY(km_attribute_check(given.items[i], arena, &checked));
        if (at.setting != KM_SET_IGNORED && !km_attributes_include(list, checked))
            KM_TRY(add_instance(&at, checked));
    }
    KM_TRY(km_attributes_check_size(list));
    *out = list;
    return KM_SUCCESS;
}

static KM_RESULT find_instance(const target *at, const Pb__AttributeEdit *edit, size_t *out) {
    size_t count = count_instances(at);
    if (count == 0)
        return FAIL(at, NO_SUCH_ATTRIBUTE, KM_PRECONDITION, "the key has no attribute '%s'", at->label);
    if (count > 1 && !edit->instance_case && edit->action != PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE_ALL)
        return FAIL(at, AMBIGUOUS_INSTANCE, KM_PRECONDITION,
                    "the attribute '%s' has %zu values; say which one is meant", at->label, count);

    Pb__Attribute *current = NULL;
    if (edit->instance_case == PB__ATTRIBUTE_EDIT__INSTANCE_CURRENT)
        KM_TRY(km_attribute_check(edit->current, at->arena, &current));
    bool by_index = edit->instance_case == PB__ATTRIBUTE_EDIT__INSTANCE_INDEX;
    for (size_t i = 0; i < at->list->count; i++) {
        const Pb__Attribute *item = at->list->items[i];
        if (is_instance(at, i) && (!by_index || item->index == edit->index) &&
            (!current || km_attribute_equal(item, current))) {
            *out = i;
            return KM_SUCCESS;
        }
    }
    return FAIL(at, NO_SUCH_INSTANCE, KM_PRECONDITION, "the attribute '%s' has no instance with that %s", at->label,
                by_index ? "index" : "value");
}

// Whether the attribute may get this value now. `old` is the instance that has to give way, if there is one.
static KM_RESULT check_setting(const target *at, Pb__ObjectState state, int64_t now, const Pb__Attribute *old,
                               const Pb__Attribute *new) {
    bool pre_active = state == PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE;
    bool in_service = pre_active || state == PB__OBJECT_STATE__OBJECT_STATE_ACTIVE;
    bool until = at->setting == KM_SET_UNTIL_DEACTIVATED || at->setting == KM_SET_UNTIL_REACHED;
    if ((at->setting == KM_SET_WHILE_PRE_ACTIVE && !pre_active) || (until && !in_service))
        return FAIL(at, STATE, KM_PRECONDITION, "the attribute '%s' cannot be set once the object is %s", at->label,
                    km_object_state_text(state));
    // An active object without this date decrypts already. A revocation could make a later date final, and the data
    // would be lost with no waiting period.
    if (!old && !pre_active && km_attribute_is(new, KM_TAG_PROCESS_START_DATE) &&
        km_attribute_value_number(new->value) > now)
        return FAIL(at, STATE, KM_PRECONDITION, "the object is in use already, so its '%s' cannot be in the future",
                    at->label);
    // Likewise a mask without Decrypt would be final, unless the key can be fetched.
    if (!old && !pre_active && !at->exportable && km_attribute_is(new, KM_TAG_CRYPTOGRAPHIC_USAGE_MASK))
        return FAIL(at, STATE, KM_PRECONDITION, "an object that cannot be exported gets its '%s' before it is active",
                    at->label);
    if (!old)
        return KM_SUCCESS;

    if (at->setting == KM_SET_UNTIL_REACHED && km_attribute_value_number(old->value) <= now)
        return FAIL(at, STATE, KM_PRECONDITION, "the attribute '%s' cannot change once that date has come", at->label);
    if (at->setting == KM_SET_ONCE)
        return FAIL(at, READ_ONLY, KM_INVALID, "the attribute '%s' cannot change once it is set", at->label);
    return KM_SUCCESS;
}

static KM_RESULT write_instance(const target *at, const Pb__AttributeEdit *edit, Pb__ObjectState state, int64_t now,
                                Pb__Attribute **out) {
    KM_TRY(km_attribute_check(edit->attribute, at->arena, out));
    if (edit->action == PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD ||
        (edit->action == PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_SET && count_instances(at) == 0)) {
        KM_TRY(check_setting(at, state, now, NULL, *out));
        return add_instance(at, *out);
    }

    size_t place = 0;
    KM_TRY(find_instance(at, edit, &place));
    const Pb__Attribute *old = at->list->items[place];
    KM_TRY(check_setting(at, state, now, old, *out));
    KM_TRY(check_name_is_new(at, *out, old));
    (*out)->index = old->index;
    at->list->items[place] = *out;
    return KM_SUCCESS;
}

static KM_RESULT delete_instances(const target *at, const Pb__AttributeEdit *edit, Pb__Attribute **out) {
    if (at->setting != KM_SET_ANY_TIME)
        return FAIL(at, READ_ONLY, KM_INVALID, "the attribute '%s' cannot be deleted", at->label);
    size_t place = 0;
    KM_TRY(find_instance(at, edit, &place));
    *out = at->list->items[place];

    bool all = edit->action == PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE_ALL;
    for (size_t i = at->list->count; i-- > 0;)
        if (all ? is_instance(at, i) : i == place)
            km_attributes_remove_at(at->list, i);
    return KM_SUCCESS;
}

static bool deletes(const Pb__AttributeEdit *edit) {
    return edit->action == PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE ||
           edit->action == PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE_ALL;
}

static KM_RESULT make_edit(target *at, const Pb__AttributeEdit *edit, Pb__ObjectState state, int64_t now,
                           Pb__Attribute **out) {
    if (edit->action == PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_UNSPECIFIED)
        return km_fail(KM_INVALID, "an edit of an attribute needs an action");
    if (edit->instance_case && edit->action != PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_MODIFY &&
        edit->action != PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE)
        return km_fail(KM_INVALID,
                       "only an edit that modifies or deletes one instance takes an index or a current value");
    KM_TRY(choose_attribute(at, edit->attribute));

    if (at->setting == KM_SET_IGNORED && deletes(edit)) {
        *out = km_attribute_new(at->arena, at->rule->tag,
                                km_attribute_value_of_bytes(at->arena, KM_TTLV_TEXT, (km_span){0}));
        return KM_SUCCESS;
    }
    if (at->setting == KM_SET_IGNORED)
        return km_attribute_check(edit->attribute, at->arena, out);
    if (state == PB__OBJECT_STATE__OBJECT_STATE_UNSPECIFIED && at->rule && !at->rule->on_any_key)
        return km_fail(KM_INVALID, "only an object can have the attribute '%s', and this key is not one", at->label);
    if (at->setting == KM_SET_AT_CREATION)
        return FAIL(at, READ_ONLY, KM_INVALID, "the attribute '%s' is fixed when an object is made", at->label);
    return deletes(edit) ? delete_instances(at, edit, out) : write_instance(at, edit, state, now, out);
}

static KM_RESULT check_edits_size(Pb__AttributeEdit *const *edits, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += protobuf_c_message_get_packed_size(&edits[i]->base);
    if (count > KM_MAX_ATTRIBUTE_EDITS || bytes > KM_MAX_ATTRIBUTE_EDITS_BYTES)
        return km_fail(KM_INVALID, "a call makes at most %d edits of attributes, of %d bytes in all",
                       KM_MAX_ATTRIBUTE_EDITS, KM_MAX_ATTRIBUTE_EDITS_BYTES);
    return KM_SUCCESS;
}

km_status km_attributes_edit(Pb__Key *key, Pb__AttributeEdit *const *edits, size_t count, int64_t now, km_arena *arena,
                             Pb__Attribute ***out, km_object_fault *fault) {
    KM_TRY(check_edits_size(edits, count));
    Pb__Key edited = *key;
    km_attributes list = km_attributes_copy(arena, KM_ATTRIBUTES_OF(key));
    target at = {.arena = arena, .fault = fault, .list = &list, .exportable = key->exportable};
    Pb__Attribute **results = KM_ARENA_NEW(arena, Pb__Attribute *, count);
    bool only_deletes = true;
    for (size_t i = 0; i < count; i++) {
        // What the dates have brought about is settled first, so that no edit of a date can undo it.
        edited.object_state = km_object_state_at(&edited, now);
        KM_TRY(make_edit(&at, edits[i], edited.object_state, now, &results[i]));
        KM_ATTRIBUTES_PUT(&edited, list);
        only_deletes = only_deletes && deletes(edits[i]);
    }
    // The dates of activation and revocation can take a key past the limits. Deleting must still work then.
    if (!only_deletes)
        KM_TRY(km_attributes_check_size(list));

    if (count > 0 && km_key_is_object(key))
        km_object_note_change(&edited, now, arena);
    *key = edited;
    *out = results;
    return KM_SUCCESS;
}
