// C_FindObjectsInit and its two companions.
#pragma once

// The module has made or changed an object in the cluster, so the next search must ask again.
void km_ck_search_note_change(void);
