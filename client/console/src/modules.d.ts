// The build makes this module from common/kmip/values.def.
declare module "kmip-values" {
  const rows: [tag: string, value: number, name: string][];
  export default rows;
}
