// The worker's side. It alone has the secret key and the WebAssembly, and it makes no request.

import { messageOf, RingfoldError } from "./errors.js";
import type { Description } from "./model.js";
import { Client, Plan, Results } from "./wasm/ringfold.js";

export type Bytes = Uint8Array<ArrayBuffer>;

/** Where secret keys outlast their worker. A key has a name, and belongs to one set of parameters. */
export interface KeyStore {
  read(name: string, parameters: string): Promise<Bytes | undefined>;
  /** Keeps `key`, unless another is there already. */
  add(name: string, parameters: string, key: Uint8Array): Promise<void>;
  remove(name: string): Promise<void>;
}

/** The body of an inference or of its answer: JSON, and then a file of ciphertexts. */
export interface Message {
  body: Bytes;
  jsonLength: number;
}

/** An answer that must hold `count` results. */
export interface Reply extends Message {
  count: number;
}

/** The results of `count` samples. */
export interface Decrypted {
  count: number;
  /** Sample after sample. */
  values: Float64Array;
  /** For a classifier, the position of each sample's class. */
  labels: (number | null)[];
  refused: number[];
  /** Why they are refused. */
  message: string | null;
}

export class Keyholder {
  #plan: Plan | undefined;
  #client: Client | undefined;

  constructor(
    private readonly store: KeyStore,
    /** Hands out a piece of a file while it is being made. */
    private readonly emit: (piece: Bytes) => void,
  ) {}

  /** Checks a client file, and takes it in place of the last. */
  load(file: Bytes, metadata: Bytes, clear: string[], maxKeyBytes: number): Description {
    const plan = new Plan(file, metadata, clear, maxKeyBytes);
    if (this.#plan) plan.check_follows(this.#plan);
    this.#plan?.free();
    this.#plan = plan;
    return JSON.parse(plan.describe());
  }

  /**
   * Takes the secret key of this `name`, which is made if it is absent, and gives its identity.
   * With no name, the key stays in memory, and serves the next client file if it can.
   */
  async open(name: string | null, parameters: string): Promise<string> {
    const plan = this.#plan as Plan;
    const client =
      name === null
        ? (this.#client?.following(plan) ?? new Client(plan))
        : await this.#stored(plan, name, parameters);
    this.#client?.free();
    this.#client = client;
    return client.key_id();
  }

  async #stored(plan: Plan, name: string, parameters: string): Promise<Client> {
    let key = await this.store.read(name, parameters).catch(unkept);
    if (key === undefined) {
      const fresh = new Client(plan);
      const [file] = written((sink) => fresh.write_secret_key(sink));
      fresh.free();
      await this.store
        .add(name, parameters, file)
        .catch(unkept)
        .finally(() => file.fill(0));
      // Another tab or process may have been first.
      key = (await this.store.read(name, parameters).catch(unkept)) ?? unkept("it has vanished");
    }
    try {
      return Client.with_secret_key(plan, key);
    } finally {
      key.fill(0);
    }
  }

  /** Emits a new file of evaluation keys. */
  makeKeys(): void {
    this.#client?.write_evaluation_keys({ write: (bytes: Uint8Array) => this.emit(bytes.slice()) });
  }

  /** The positions of the samples that are within their bounds. */
  accepted(samples: Float64Array[]): number[] {
    return Array.from((this.#plan as Plan).accepted(joined(samples), samples.length));
  }

  /** The runs whose results may still be decrypted. */
  decryptionsLeft(): number {
    return (this.#client as Client).decryptions_left();
  }

  encrypt(samples: Float64Array[]): Message {
    const [client, plan] = [this.#client as Client, this.#plan as Plan];
    const [body, jsonLength] = written((sink) =>
      client.encrypt(plan, joined(samples), samples.length, sink),
    );
    return { body, jsonLength };
  }

  /** The results of `samples`, of which the accepted ones were sent. There are `count`, which is more if one met many. */
  decrypt(samples: Float64Array[], replies: Reply[], count: number): Decrypted {
    const results = new Results(this.#plan as Plan, joined(samples), samples.length, count);
    try {
      for (const reply of replies) {
        results.add(this.#client as Client, reply.body, reply.jsonLength, reply.count);
      }
      return { count, values: results.values(), ...JSON.parse(results.verdict()) };
    } finally {
      results.free();
    }
  }

  /** Wipes the key in memory, and removes the one of this `name` from the store. */
  async drop(name: string | null): Promise<void> {
    this.#client?.free();
    this.#client = undefined;
    if (name !== null) await this.store.remove(name).catch(unkept);
  }
}

/** The one piece that `write` writes, and what it returns. */
function written<T>(write: (sink: { write(bytes: Uint8Array): void }) => T): [Bytes, T] {
  let piece = new Uint8Array();
  const value = write({
    write(bytes) {
      piece = bytes.slice();
    },
  });
  return [piece, value];
}

function joined(samples: Float64Array[]): Float64Array {
  const size = samples[0]?.length ?? 0;
  const all = new Float64Array(samples.length * size);
  for (const [at, sample] of samples.entries()) all.set(sample, at * size);
  return all;
}

function unkept(cause: unknown): never {
  throw new RingfoldError(
    "storage",
    `the secret key cannot be kept: ${messageOf(cause)}. With { secretKey: null } it stays in memory`,
  );
}
