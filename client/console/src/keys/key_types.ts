// The types that CreateKey makes, and which of the console's trial operations each one has.

export type Use = "encrypt" | "sign";

export const keyFamilies: { title: string; uses: Use[]; types: string[] }[] = [
  { title: "Encryption", uses: ["encrypt"], types: ["aes256-gcm96", "aes128-gcm96", "chacha20-poly1305"] },
  { title: "Encryption and signatures", uses: ["encrypt", "sign"], types: ["rsa-2048", "rsa-3072", "rsa-4096"] },
  {
    title: "Signatures",
    uses: ["sign"],
    types: ["ecdsa-p256", "ecdsa-p384", "ecdsa-p521", "ed25519", "mldsa-44", "mldsa-65", "mldsa-87"],
  },
  {
    title: "Key agreement",
    uses: [],
    types: ["ecdh-p256", "ecdh-p384", "ecdh-p521", "x25519", "mlkem-768", "mlkem-1024"],
  },
  { title: "Message authentication", uses: [], types: ["hmac"] },
];

export function usesOf(type = ""): Use[] {
  return keyFamilies.find(({ types }) => types.includes(type))?.uses ?? [];
}
