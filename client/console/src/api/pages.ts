// Fills one page of a listing. A listing that filters may give a short or empty page before its last.

export const PAGE_SIZE = 50;
const MAX_CALLS = 50;

export interface Page<T> {
  rows: T[];
  /** Empty on the last page. */
  next: string;
}

type List<T> = (paging: { pageSize: number; pageToken: string }) => Promise<[rows?: T[], next?: string]>;

export async function loadPage<T>(token: string, list: List<T>, size = PAGE_SIZE): Promise<Page<T>> {
  const page: Page<T> = { rows: [], next: token };
  for (let calls = 0; calls < MAX_CALLS; calls++) {
    const [rows = [], next = ""] = await list({ pageSize: size - page.rows.length, pageToken: page.next });
    page.rows.push(...rows);
    page.next = next;
    if (!next || page.rows.length >= size) break;
  }
  return page;
}
