// The words of the commands that the console shows, as a real shell reads them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import { shellWord } from "../../../../client/console/src/text/lists";

const ascii = String.fromCharCode(...Array.from({ length: 127 }, (_, index) => index + 1));

test("a word reaches the command as it was, and has nothing that a terminal acts on", () => {
  for (const text of ["", "plain", "=ls", "it's $(5 €) 🔑\n", "\x1b[201~\x03echo\r", ascii]) {
    assert.equal(execFileSync("sh", ["-c", `printf %s ${shellWord(text)}`], { encoding: "utf8" }), text);
    assert.doesNotMatch(shellWord(text).replaceAll("\n", ""), /\p{Cc}|^=/u);
  }
});
