// Secret keys in files, which the command and Python read too. A key's name is its path.

import { randomUUID } from "node:crypto";
import { link, readFile, rm, writeFile } from "node:fs/promises";
import type { KeyStore } from "../keyholder.js";

export const fileStore: KeyStore = {
  read: (path) => readFile(path).catch(unless("ENOENT")),

  // A link makes the file appear whole, and never replaces one.
  async add(path, _, key) {
    const draft = `${path}.${randomUUID()}.tmp`;
    try {
      await writeFile(draft, key, { mode: 0o600, flag: "wx", flush: true });
      await link(draft, path).catch(unless("EEXIST"));
    } finally {
      await rm(draft, { force: true });
    }
  },

  // The file is its owner's to delete: it may serve other models.
  remove: async () => {},
};

function unless(code: string): (fault: NodeJS.ErrnoException) => undefined {
  return (fault) => {
    if (fault.code !== code) throw fault;
  };
}
