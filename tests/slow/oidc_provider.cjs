// Runs oidc-provider on loopback: node oidc_provider.cjs MODULE PORT CONFIGURATION. Its pages admit any name.
const [entry, port, configuration] = process.argv.slice(2);

import(entry).then(({ default: Provider }) => {
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    ...JSON.parse(configuration),
    findAccount: (_, id) => ({
      accountId: id,
      claims: () => ({ sub: id, email: `${id}@example.org`, groups: ["staff", `team-${id}`] }),
    }),
  });
  provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
});
