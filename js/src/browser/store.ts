// Secret keys in IndexedDB, each under its name and the identity of its parameters.

import type { KeyStore } from "../keyholder.js";

const DATABASE = "ringfold";
const KEYS = "secret-keys";

export const indexedStore: KeyStore = {
  read: (name, parameters) => transact("readonly", (keys) => keys.get([name, parameters])),

  async add(name, parameters, key) {
    await transact("readwrite", (keys) => keys.add(key, [name, parameters])).catch((fault) => {
      if (fault?.name !== "ConstraintError") throw fault;
    });
  },

  // An array sorts after every string.
  remove: (name) =>
    transact("readwrite", (keys) => keys.delete(IDBKeyRange.bound([name], [name, []]))),
};

/** The result of one request, once its transaction is complete. */
function transact<T>(
  mode: IDBTransactionMode,
  ask: (keys: IDBObjectStore) => IDBRequest<T>,
): Promise<T> {
  return new Promise<IDBDatabase>((resolve, reject) => {
    const opening = indexedDB.open(DATABASE, 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(KEYS);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  }).then((database) =>
    new Promise<T>((resolve, reject) => {
      const transaction = database.transaction(KEYS, mode);
      const request = ask(transaction.objectStore(KEYS));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    }).finally(() => database.close()),
  );
}
