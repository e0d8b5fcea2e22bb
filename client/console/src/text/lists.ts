// Lists as people type them into a field.

export function wordsOf(text: string): string[] {
  return text.split(/[\s,]+/).filter(Boolean);
}

/** Reads one NAME=VALUE from each line that is not blank. `what` names such a line in the error. */
export function pairsOf(text: string, what: string): [name: string, value: string][] {
  const lines = text.split("\n").map((line) => line.trim());
  return lines.filter(Boolean).map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`Write a ${what} as NAME=VALUE, not “${line}”.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}

/** A terminal acts on a pasted control character, such as Ctrl-C, before the shell sees the quotes around it. */
function spellOutControls(quoted: string): string {
  return quoted.replace(
    /[^\n -~\u0080-\uffff]/g,
    (control) => `'"$(printf '\\${control.charCodeAt(0).toString(8)}')"'`,
  );
}

/** One word of a POSIX shell's command line. */
export function shellWord(text: string): string {
  // zsh expands a word that starts with "=".
  if (/^(?!=)[\w./:=@+,-]+$/.test(text)) return text;
  return `'${spellOutControls(text.replaceAll("'", "'\\''"))}'`;
}
