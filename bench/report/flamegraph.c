// Drawing a flamegraph: stacks are merged into a tree, with the root at the bottom and siblings in order of name.
#include "bench/report/flamegraph.h"

#include "bench/report/format.h"

enum { WIDTH = 1200, MARGIN = 12, TOP = 70, ROW = 17, CHARACTER_WIDTH = 7, MAX_FRAMES = 100000 };
#define NARROWEST_SHARE 0.0003

const char *const km_area_colours[KM_AREA_COUNT] = {"#6fd0b5", "#f3c561", "#8db6f7", "#f2929f", "#c3a3ec", "#c3cad5"};

typedef struct node {
    struct node *next, *children;
    km_span name;
    km_area area;
    uint64_t samples;
} node;

typedef struct {
    km_buffer *out;
    double total, base;
} canvas;

static const char style[] =
    "<style>text{font:11px ui-monospace,'DejaVu Sans Mono',monospace;fill:#17202c}.paper{fill:#fff}"
    ".head{font:12px system-ui,'DejaVu Sans',sans-serif}.title{font-size:15px;font-weight:600}"
    ".button{cursor:pointer;fill:#2563d9}.frame{cursor:pointer}.frame:hover rect{stroke:#17202c}.hit rect{fill:#ff7be5}"
    "@media(prefers-color-scheme:dark){.paper{fill:#171d27}.head{fill:#e8edf4}.button{fill:#6aa1ff}}</style>\n";

// Names reach the script only as text content, and leave it only as text content.
static const char script[] =
    "<script><![CDATA[\n"
    "const get = id => document.getElementById(id);\n"
    "const frames = [...document.querySelectorAll('.frame')].map(g => ({g, x: +g.dataset.x, w: +g.dataset.w,\n"
    "  tip: g.children[0].textContent, name: g.children[0].textContent.replace(/: [^:]*$/, '')}));\n"
    "function zoom(to) {\n"
    "  for (const f of frames) {\n"
    "    const from = Math.max(f.x, to.x), width = (Math.min(f.x + f.w, to.x + to.w) - from) / to.w * 1176;\n"
    "    const x = 12 + (from - to.x) / to.w * 1176, room = Math.floor((width - 4) / 7), [, box, text] = "
    "f.g.children;\n"
    "    f.g.style.display = width > 0 ? '' : 'none';\n"
    "    box.setAttribute('x', x);\n"
    "    box.setAttribute('width', Math.max(width - 0.4, 0.2));\n"
    "    text.setAttribute('x', x + 3);\n"
    "    text.textContent = room < 3 ? '' : f.name.slice(0, room);\n"
    "  }\n"
    "}\n"
    "function search(words) {\n"
    "  let found = 0, end = 0;\n"
    "  for (const f of frames) {\n"
    "    const hit = !!words && f.name.toLowerCase().includes(words.toLowerCase());\n"
    "    f.g.classList.toggle('hit', hit);\n"
    "    if (hit && f.x >= end) { found += f.w; end = f.x + f.w; }\n"
    "  }\n"
    "  get('found').textContent = words ? (100 * found / frames[0].w).toFixed(1) + '% match' : '';\n"
    "}\n"
    "for (const f of frames) {\n"
    "  f.g.onclick = () => zoom(f);\n"
    "  f.g.onmouseover = () => get('detail').textContent = f.tip;\n"
    "}\n"
    "get('reset').onclick = () => { zoom(frames[0]); search(''); };\n"
    "get('search').onclick = () => search(prompt('Highlight frames whose name holds:'));\n"
    "]]></script>\n";

static int compare_names(km_span a, km_span b) {
    int order = a.len && b.len ? memcmp(a.data, b.data, KM_MIN(a.len, b.len)) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

// Returns the depth of the deepest stack.
static size_t build_tree(const km_profile *profile, km_arena *arena, node *root) {
    size_t depth = 0, count = 0;
    km_stack stack;
    for (km_span stacks = km_span_of(profile->stacks); km_profile_next_stack(&stacks, &stack);) {
        node *parent = root;
        root->samples += stack.samples;
        depth = KM_MAX(depth, stack.depth);
        for (size_t level = 0; level < stack.depth && count < MAX_FRAMES; level++) {
            node **place = &parent->children;
            while (*place && compare_names((*place)->name, stack.frames[level]) < 0)
                place = &(*place)->next;
            if (!*place || !km_span_equal((*place)->name, stack.frames[level])) {
                node *added = KM_ARENA_NEW(arena, node, 1);
                *added = (node){.next = *place, .name = stack.frames[level], .area = stack.areas[level]};
                *place = added;
                count++;
            }
            parent = *place;
            parent->samples += stack.samples;
        }
    }
    return depth;
}

static void draw_frame(const canvas *page, const node *frame, double start, size_t level) {
    double share = (double)frame->samples / page->total, width = share * (WIDTH - 2 * MARGIN);
    double across = MARGIN + start / page->total * (WIDTH - 2 * MARGIN), down = page->base - (double)(level * ROW);
    km_span symbol = frame->name, module = km_span_split(&symbol, '`');
    KM_AUTO(km_buffer) name = {0};
    km_buffer_printf(&name, symbol.len ? "%.*s (%.*s)" : "%.*s%.*s", KM_SHOW(symbol), KM_SHOW(module));
    km_markup(page->out,
              "<g class=\"frame\" data-x=\"%f\" data-w=\"%f\"><title>%s: %f samples, %s</title>"
              "<rect x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\" rx=\"2\" fill=\"%s\"/>",
              start, (double)frame->samples, km_buffer_text(&name), (double)frame->samples,
              km_format_value(KM_UNIT_SHARE, share).text, across, down, KM_MAX(width - 0.4, 0.2), ROW - 1.0,
              km_area_colours[frame->area]);
    size_t room = (size_t)(KM_MAX(width - 4, 0) / CHARACTER_WIDTH);
    km_buffer_truncate(&name, room < 3 ? 0 : KM_MIN(room, name.len));
    km_markup(page->out, "<text x=\"%f\" y=\"%f\">%s</text></g>\n", across + 3, down + 12, km_buffer_text(&name));

    KM_EACH(child, frame->children) {
        if ((double)child->samples / page->total >= NARROWEST_SHARE)
            draw_frame(page, child, start, level + 1);
        start += (double)child->samples;
    }
}

static void draw_heading(km_buffer *out, const km_profile *profile, const char *title) {
    km_markup(out,
              "<rect class=\"paper\" width=\"100%%\" height=\"100%%\"/>"
              "<text class=\"head title\" x=\"12\" y=\"24\">%s</text>\n"
              "<text class=\"head\" id=\"found\" x=\"1070\" y=\"24\" text-anchor=\"end\"></text>"
              "<text class=\"head button\" id=\"search\" x=\"1090\" y=\"24\">Search</text>"
              "<text class=\"head button\" id=\"reset\" x=\"1150\" y=\"24\">Reset</text>\n",
              title);
    double shares[KM_AREA_COUNT];
    km_profile_shares(profile, shares);
    for (size_t area = 0; area < KM_AREA_COUNT; area++)
        km_markup(out,
                  "<rect x=\"%zu\" y=\"39\" width=\"12\" height=\"12\" rx=\"2\" fill=\"%s\"/>"
                  "<text class=\"head\" x=\"%zu\" y=\"50\">%s %s</text>\n",
                  MARGIN + area * 165, km_area_colours[area], MARGIN + area * 165 + 18, km_area_names[area],
                  km_format_value(KM_UNIT_SHARE, shares[area]).text);
}

void km_flamegraph_to_svg(const km_profile *profile, const char *title, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    node root = {.name = km_span_of("all"), .area = KM_AREA_OTHER};
    size_t depth = build_tree(profile, &arena, &root);
    canvas page = {.out = out, .total = (double)KM_MAX(root.samples, 1), .base = (double)(TOP + depth * ROW)};
    double height = page.base + ROW + 30;
    km_markup(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %f %f\">", (double)WIDTH, height);
    km_buffer_append_text(out, style);
    draw_heading(out, profile, title);
    draw_frame(&page, &root, 0, 0);
    km_markup(out, "<text class=\"head\" id=\"detail\" x=\"12\" y=\"%f\"></text>\n", height - 11);
    km_buffer_append_text(out, script);
    km_buffer_append_text(out, "</svg>\n");
}
