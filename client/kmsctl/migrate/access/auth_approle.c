// AppRoles. The role's id comes over; Vault does not give out its secrets.
#include "client/kmsctl/migrate/access/auth_method.h"

static KM_RESULT admit(km_role_draft *draft) {
    km_access_source *source = draft->source;
    const km_json *data = NULL;
    KM_TRY(
        km_vault_read(source->vault, km_arena_printf(source->arena, "%s/role-id", draft->path), source->arena, &data));
    draft->role->approle = true;
    draft->role->role_id = km_access_field(data, "role_id");

    KM_AUTO(km_buffer) options = {0};
    int64_t lifetime = km_access_number(draft->fields, "secret_id_ttl");
    int64_t uses = km_access_number(draft->fields, "secret_id_num_uses");
    if (lifetime > 0)
        km_buffer_printf(&options, " --ttl %llds", (long long)lifetime);
    if (uses > 0)
        km_buffer_printf(&options, " --uses %lld", (long long)uses);
    km_role_note(draft, "its secrets stay behind; make new ones with 'kmsctl role secret %s%s'", draft->role->name,
                 km_buffer_text(&options));
    return KM_SUCCESS;
}

static const char *const fields[] = {"bind_secret_id", "local_secret_ids", "secret_id_ttl", "secret_id_num_uses", NULL};

const km_auth_method km_approle_method = {.type = "approle", .folder = "role", .fields = fields, .admit = admit};
