// The operations that a person can try on a key, each as a call and as the commands that do the same.
import { methodUrl, type RequestOf } from "../api/client";
import type { Call } from "../api/scope";
import { base64Of, base64OfText, bytesOf, textOfBase64 } from "../text/bytes";
import { shellWord } from "../text/lists";
import type { Tone } from "../widgets/notices";
import type { Use } from "./key_types";

/** Ciphertexts and signatures are in their text form, as kmsctl prints them. */
export interface Inputs {
  message: string;
  ciphertext: string;
  signature: string;
  context: string;
}

export interface Outcome {
  tone: Tone;
  summary: string;
  output?: { label: string; text: string };
  /** What the opposite operation starts with. */
  next?: Partial<Inputs>;
}

type TrialMethod = "Encrypt" | "Decrypt" | "Sign" | "Verify";

export interface Trial {
  method: TrialMethod;
  /** It is also the name of the kmsctl command. */
  grant: string;
  use: Use;
  /** The first is kmsctl's standard input. */
  fields: [first: keyof Inputs, ...others: (keyof Inputs)[]];
  /** Without the key and the context. It throws if an input is malformed. */
  request(inputs: Inputs): RequestOf<TrialMethod>;
  run(call: Call, request: RequestOf<TrialMethod>): Promise<Outcome>;
}

const ENVELOPE_FORMAT = 1;
const ENVELOPE_HEAD_BYTES = 5;

function textOfEnvelope(base64 = ""): string {
  const bytes = bytesOf(base64);
  return `vault:v${new DataView(bytes.buffer).getUint32(1)}:${base64Of(bytes.subarray(ENVELOPE_HEAD_BYTES))}`;
}

function envelopeOfText(text: string, what: string): string {
  const [, version, body] =
    /^vault:v(\d{1,9}):((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)$/.exec(text.trim()) ?? [];
  if (body === undefined) throw new Error(`A ${what} is “vault:v”, the version, a colon and then base64.`);
  const head = new DataView(new ArrayBuffer(ENVELOPE_HEAD_BYTES));
  head.setUint8(0, ENVELOPE_FORMAT);
  head.setUint32(1, Number(version));
  return base64Of(Uint8Array.from([...new Uint8Array(head.buffer), ...bytesOf(body)]));
}

export const trials: Trial[] = [
  {
    method: "Encrypt",
    grant: "encrypt",
    use: "encrypt",
    fields: ["message"],
    request: ({ message }) => ({ plaintext: base64OfText(message) }),
    async run(call, request) {
      const { ciphertext, keyVersion } = await call("Encrypt", request);
      const text = textOfEnvelope(ciphertext);
      const output = { label: "Ciphertext", text };
      return { tone: "good", summary: `Encrypted with version ${keyVersion}.`, output, next: { ciphertext: text } };
    },
  },
  {
    method: "Decrypt",
    grant: "decrypt",
    use: "encrypt",
    fields: ["ciphertext"],
    request: ({ ciphertext }) => ({ ciphertext: envelopeOfText(ciphertext, "ciphertext") }),
    async run(call, request) {
      const { plaintext = "", keyVersion } = await call("Decrypt", request);
      const text = textOfBase64(plaintext);
      const label = text === undefined ? "Plaintext in base64, since it is not text" : "Plaintext";
      const output = { label, text: text ?? plaintext };
      return { tone: "good", summary: `Decrypted with version ${keyVersion}.`, output };
    },
  },
  {
    method: "Sign",
    grant: "sign",
    use: "sign",
    fields: ["message"],
    request: ({ message }) => ({ input: base64OfText(message) }),
    async run(call, request) {
      const { signature, keyVersion } = await call("Sign", request);
      const text = textOfEnvelope(signature);
      const output = { label: "Signature", text };
      return { tone: "good", summary: `Signed with version ${keyVersion}.`, output, next: { signature: text } };
    },
  },
  {
    method: "Verify",
    grant: "verify",
    use: "sign",
    fields: ["message", "signature"],
    request: ({ message, signature }) => ({
      input: base64OfText(message),
      signature: envelopeOfText(signature, "signature"),
    }),
    async run(call, request) {
      const { valid, keyVersion } = await call("Verify", request);
      if (valid) return { tone: "good", summary: `The signature is valid for version ${keyVersion}.` };
      return { tone: "bad", summary: "The signature is not valid for this message." };
    },
  },
];

export function requestOf(trial: Trial, key: string, inputs: Inputs): RequestOf<TrialMethod> {
  return { key, ...trial.request(inputs), context: inputs.context ? base64OfText(inputs.context) : undefined };
}

// Both commands take the token from KEYMILL_TOKEN. printf is built into shells, so what it is given is in no argv.

export function kmsctlCommand(trial: Trial, namespace: string, key: string, inputs: Inputs): string {
  const words = ["kmsctl", trial.grant, shellWord(key), "--namespace", shellWord(namespace)];
  if (inputs.context) words.push(shellWord(`--context=${inputs.context}`));
  if (trial.fields.includes("signature")) words.push("--signature", `<(printf %s ${shellWord(inputs.signature)})`);
  return `printf %s ${shellWord(inputs[trial.fields[0]])} |\n  ${words.join(" ")}`;
}

export function curlCommand(trial: Trial, namespace: string, key: string, inputs: Inputs): string {
  return [
    `printf %s ${shellWord(JSON.stringify(requestOf(trial, key, inputs)))} |`,
    `  curl --json @- -H ${shellWord(`Keymill-Namespace: ${namespace}`)} \\`,
    `    -H @<(printf 'Authorization: Bearer %s' "$KEYMILL_TOKEN") \\`,
    `    ${shellWord(methodUrl(trial.method))}`,
  ].join("\n");
}
