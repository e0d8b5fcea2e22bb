// Text to and from base64, which is how the API's JSON carries bytes.

export function base64Of(bytes: Uint8Array): string {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

export function base64UrlOf(bytes: Uint8Array): string {
  return base64Of(bytes).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** Throws if the text is not base64. */
export function bytesOf(base64: string): Uint8Array {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

export function base64OfText(text: string): string {
  return base64Of(new TextEncoder().encode(text));
}

/** Undefined if the bytes are not UTF-8. */
export function textOfBase64(base64: string): string | undefined {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytesOf(base64));
  } catch {
    return undefined;
  }
}

export function hexOfBase64(base64: string): string {
  return Array.from(bytesOf(base64), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** 256 random bits, as 43 characters that are safe in a URL. */
export function randomText(): string {
  return base64UrlOf(crypto.getRandomValues(new Uint8Array(32)));
}
