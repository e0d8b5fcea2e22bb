// Numbers as people read them. The console's words are English, so its numbers are too.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** The API's JSON leaves out a zero, and writes a 64-bit number as a string. */
export function numberOf(field: string | number | undefined): number {
  return Number(field ?? 0);
}

export function formatCount(count: number): string {
  return whole.format(count);
}

export function formatShort(value: number): string {
  return short.format(value);
}

export function formatPercent(share: number): string {
  return `${whole.format(share * 100)}%`;
}

export function formatMicroseconds(us: number): string {
  if (us < 1000) return `${threeDigits.format(us)} µs`;
  return us < 1e6 ? `${threeDigits.format(us / 1000)} ms` : `${threeDigits.format(us / 1e6)} s`;
}

export function formatMebibytes(bytes: number): string {
  return `${whole.format(bytes / 2 ** 20)} MiB`;
}

/** "1 worker" or "2 workers". */
export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** In the largest unit that gives a whole number. */
export function formatDuration(seconds: number): string {
  const units = { day: 86400, hour: 3600, minute: 60 };
  const [unit, size] = Object.entries(units).find(([, each]) => seconds % each === 0) ?? ["second", 1];
  return counted(seconds / size, unit);
}

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
