// A model on a server: the order in which a client fetches, encrypts, uploads and decrypts.
//
// Decryption is the last step of a call, so nothing that the server sees depends on what it finds.

import { Channel, type StartThread } from "./channel.js";
import { messageOf, RingfoldError, ServiceError } from "./errors.js";
import { broken } from "./http.js";
import type { Decrypted, Message, Reply } from "./keyholder.js";
import {
  checkSizes,
  type Description,
  type Label,
  MOST_RUN_BYTES,
  type Model,
  modelOf,
  totalSize,
} from "./model.js";
import { type CallOptions, type ConnectOptions, checkOptions, type Progress } from "./options.js";
import { labelsOf, scoresOf } from "./results.js";
import { numbersOf, type Sample } from "./samples.js";
import { Service } from "./service.js";

/** What differs between a browser and Node. */
export interface Platform {
  startThread: StartThread;
  /** Where the secret key for the model at `address` is kept by default. */
  keyName(address: string): string | null;
}

/** A checked client file, with the key that serves it. */
interface Loaded {
  description: Description;
  model: Model;
  keyId: string;
  /** Whether the server had the evaluation keys when it last said. */
  hasKeys: boolean;
}

/** The options of one call. Its callbacks do not throw: an error in one aborts the signal. */
interface Task {
  signal: AbortSignal;
  report(stage: Progress["stage"], done: number, total: number): void;
  onSend: NonNullable<CallOptions["onSend"]>;
}

const DEFAULT_KEY_BYTES = 1e9;
const MOST_RESULTS = 2 ** 25;
/** How often the server may lose keys or a job, or change its model, in one call. */
const MOST_SETBACKS = 4;
const CLOSED = "the connection is closed";

/** A model on a server. Its calls run in turn. */
export class Remote {
  readonly #service: Service;
  readonly #channel: Channel;
  readonly #options: ConnectOptions;
  readonly #keyName: string | null;
  readonly #calls = new Set<AbortController>();
  #turn: Promise<unknown> = Promise.resolve();
  #isClosed = false;
  #loaded!: Loaded;
  /** The metadata of `#loaded`, or null while the worker may hold another client file. */
  #metadata: string | null = null;

  private constructor(platform: Platform, address: string | URL, options: ConnectOptions) {
    checkOptions(options);
    this.#service = new Service(address, options.token);
    this.#options = { ...options };
    const { secretKey = platform.keyName(this.#service.address) } = options;
    this.#keyName = secretKey;
    this.#channel = new Channel(platform.startThread);
  }

  /** @internal */
  static async connect(platform: Platform, address: string | URL, options: ConnectOptions) {
    const remote = new Remote(platform, address, options);
    try {
      await remote.#inTurn(options, (task) => remote.#refresh(task));
      return remote;
    } catch (fault) {
      remote.close();
      throw fault;
    }
  }

  /** What the client file says, as of the last call. */
  get model(): Model {
    return this.#loaded.model;
  }

  /** Makes and uploads the evaluation keys, unless the server has them. The first run does that otherwise. */
  prepare(options: CallOptions = {}): Promise<void> {
    return this.#inTurn(options, async (task) => {
      await this.#refresh(task);
      await this.#supplyKeys(task);
    });
  }

  /**
   * The result of each of `samples`, within the model's tolerance. `Result` is your word for its type.
   *
   * @throws RefusedError if some samples are refused. It has the results of the others.
   */
  run<Result = number[]>(samples: readonly Sample[], options: CallOptions = {}): Promise<Result[]> {
    return this.#inTurn(options, async (task) => {
      await this.#refresh(task);
      return scoresOf(await this.#evaluate(samples, task), this.model) as Result[];
    });
  }

  /**
   * The class of each of `samples`, if the model is a classifier.
   *
   * @throws RefusedError also for samples whose class the tolerance leaves in doubt.
   */
  predict(samples: readonly Sample[], options: CallOptions = {}): Promise<Label[]> {
    return this.#inTurn(options, async (task) => {
      await this.#refresh(task);
      const { classes } = this.model;
      if (classes === null) throw new RingfoldError("input", "the model has no classes; use run");
      return labelsOf(await this.#evaluate(samples, task), classes);
    });
  }

  /** Deletes the secret key from IndexedDB and the evaluation keys from the server, and closes. A key's file stays. */
  forget(options: CallOptions = {}): Promise<void> {
    return this.#inTurn(options, async ({ signal }) => {
      await this.#channel.call("drop", [this.#keyName]);
      await this.#service.deleteKeys(this.#loaded.keyId, signal);
    }).finally(() => this.close());
  }

  /** Ends the worker and any call. It sends nothing but the cancellation of a job. */
  close(): void {
    this.#isClosed = true;
    for (const call of this.#calls) call.abort(new RingfoldError("execution", CLOSED));
    this.#channel.close(CLOSED);
  }

  /** Does `work` after all earlier calls. An abort ends the promise at once, and the work at its next step. */
  async #inTurn<T>(options: CallOptions, work: (task: Task) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw new RingfoldError("execution", CLOSED);
    options.signal?.throwIfAborted();
    const call = new AbortController();
    const { onProgress = this.#options.onProgress, onSend = this.#options.onSend } = options;
    const tell = <Event>(listener: ((event: Event) => void) | undefined, event: Event) => {
      try {
        if (!call.signal.aborted) listener?.(event);
      } catch (fault) {
        call.abort(fault);
      }
    };
    const task: Task = {
      signal: call.signal,
      report: (stage, done, total) => tell(onProgress, { stage, done, total }),
      onSend: (sent) => tell(onSend, sent),
    };
    const abort = () => call.abort(options.signal?.reason);
    options.signal?.addEventListener("abort", abort);
    this.#calls.add(call);
    const result = this.#turn.then(() => work(task));
    this.#turn = result.catch(() => {});
    try {
      return await new Promise((resolve, reject) => {
        call.signal.addEventListener("abort", () => reject(call.signal.reason));
        result.then(resolve, reject);
      });
    } finally {
      options.signal?.removeEventListener("abort", abort);
      this.#calls.delete(call);
    }
  }

  /** Gets the metadata, and the client file if that has changed. It says whether it has. */
  async #refresh({ signal }: Task): Promise<boolean> {
    const metadata = await this.#service.metadata(signal, this.#loaded === undefined);
    const text = new TextDecoder().decode(metadata);
    if (text === this.#metadata) return false;
    this.#metadata = null;
    const { public: clear = [], maxKeyBytes = DEFAULT_KEY_BYTES, secretKey } = this.#options;
    const file = await this.#service.clientFile(signal);
    const description = await this.#channel.call("load", [file, metadata, [...clear], maxKeyBytes]);
    checkSizes(description);
    const model = modelOf(description);
    // Only the client that made a key can count its flooded decryptions.
    if (description.isFlooded && secretKey) {
      const message =
        "the model floods its results, so its key cannot be kept; leave out secretKey";
      throw new RingfoldError("input", message);
    }
    const name = description.isFlooded ? null : this.#keyName;
    const keyId = await this.#channel.call("open", [name, description.parametersId]);
    this.#loaded = { description, model, keyId, hasKeys: false };
    this.#metadata = text;
    return true;
  }

  async #supplyKeys({ signal, report, onSend }: Task): Promise<void> {
    const { keyId, model } = this.#loaded;
    if (!(await this.#service.hasKeys(keyId, signal))) {
      const pieces: Blob[] = [];
      let made = 0;
      report("keys", 0, model.keyBytes);
      await this.#channel.call("makeKeys", [], (piece) => {
        pieces.push(new Blob([piece]));
        made += piece.length;
        report("keys", Math.min(made, model.keyBytes), model.keyBytes);
      });
      const file = new Blob(pieces);
      onSend({ what: "keys", file });
      await this.#service.upload(keyId, file, signal, (sent) => report("upload", sent, file.size));
    }
    this.#loaded.hasKeys = true;
  }

  async #evaluate(samples: readonly Sample[], task: Task): Promise<Decrypted> {
    for (let [changes, wasWhole] = [0, true]; changes <= MOST_SETBACKS; changes++) {
      const numbers = numbersOf(samples, this.model, this.#loaded.description);
      const accepted = await this.#channel.call("accepted", [numbers]);
      // Samples that are out of bounds are left out, so a second request would show how the bounds cut them.
      wasWhole &&= accepted.length === numbers.length;
      if (changes > 0 && !wasWhole) {
        const message =
          "the model has changed, and some samples are out of its bounds; they are not sent twice";
        throw new RingfoldError("service", message);
      }
      const sound = accepted.map((at) => numbers[at] as Float64Array);
      const count = await this.#resultCount(numbers, sound.length);
      const replies = await this.#replies(sound, task).catch(async (fault) => {
        // Sound keys are refused if the model was replaced while they were made.
        const areRefused = fault instanceof ServiceError && fault.code === "bad_keys";
        if (areRefused && (await this.#refresh(task))) return null;
        throw fault;
      });
      if (replies === null) {
        await this.#refresh(task);
        continue;
      }
      task.signal.throwIfAborted();
      task.report("decrypt", 0, count);
      const decrypted = await this.#channel
        .call("decrypt", [numbers, replies, count])
        .catch((fault) => {
          if (fault.kind !== "input") throw fault;
          throw new RingfoldError("service", `the server's reply is refused: ${messageOf(fault)}`);
        });
      task.report("decrypt", count, count);
      return decrypted;
    }
    throw broken("it keeps changing its model");
  }

  /** How many results `samples` have, of which so many are `sound`. One sample meets all that the server has bound. */
  async #resultCount(samples: Float64Array[], sound: number): Promise<number> {
    const { description } = this.#loaded;
    const { boundSamples } = description;
    const isBound = boundSamples > 1 && sound > 0;
    if (isBound && samples.length !== 1 && samples.length !== boundSamples) {
      const message = `the server holds ${boundSamples} samples, so give as many or one, not ${samples.length}`;
      throw new RingfoldError("input", message);
    }
    if (isBound && sound < samples.length) {
      const { message } = await this.#channel.call("decrypt", [samples, [], samples.length]);
      throw new RingfoldError("range", `${message}\nThe server takes these samples only together.`);
    }
    const count = isBound ? boundSamples : samples.length;
    if (count * Math.max(totalSize(description.outputShapes), 1) > MOST_RESULTS) {
      const message = `${count} samples would have more than ${MOST_RESULTS} numbers in their results`;
      throw new RingfoldError("limit", message);
    }
    const runs = Math.ceil((isBound ? count : sound) / description.batchSize);
    const left = await this.#channel.call("decryptionsLeft", []);
    if (runs > left) {
      const message = `the noise flooding leaves this key ${left} decryptions, and this needs ${runs}; connect again for a new key`;
      throw new RingfoldError("limit", message);
    }
    return count;
  }

  /** The replies for `samples`, from as many requests as they need, or null if the server has another model now. */
  async #replies(samples: Float64Array[], task: Task): Promise<Reply[] | null> {
    const { boundSamples, samplesAtOnce: each } = this.#loaded.description;
    const replies: Reply[] = [];
    if (samples.length > 0 && !this.#loaded.hasKeys) await this.#supplyKeys(task);
    for (let start = 0; start < samples.length; start += each) {
      const some = samples.slice(start, start + each);
      task.signal.throwIfAborted();
      task.report("encrypt", start, samples.length);
      const request = await this.#channel.call("encrypt", [some]);
      task.report("encrypt", start + some.length, samples.length);
      const count = boundSamples > 1 ? boundSamples : some.length;
      const report = (share: number) =>
        task.report("evaluate", start + share * some.length, samples.length);
      const reply = await this.#infer(request, count, task, report);
      if (reply === null) return null;
      replies.push({ ...reply, count });
    }
    return replies;
  }

  /** The reply to `request`, with `count` results. What the server has lost is sent again. */
  async #infer(request: Message, count: number, task: Task, report: (share: number) => void) {
    const { batchSize, replyBytes } = this.model;
    const most = fileBytes(Math.ceil(count / batchSize), replyBytes || MOST_RUN_BYTES);
    for (let setbacks = 0; setbacks <= MOST_SETBACKS; setbacks++) {
      task.onSend({ what: "request", file: new Blob([request.body]) });
      report(0);
      const reply = await this.#service.infer(request, most, task.signal, report);
      if (reply === "wrong_model") return null;
      if (reply === "no_keys") await this.#supplyKeys(task);
      if (typeof reply === "string") continue;
      report(1);
      return reply;
    }
    throw broken("it keeps losing the keys or the job");
  }
}

/** More than a file takes for so many `runs` of `runBytes`, with its header and the protocol's. */
function fileBytes(runs: number, runBytes: number): number {
  return Math.min(Math.ceil(2 ** 14 + runs * (1.1 * runBytes + 2 ** 12)), 2 * MOST_RUN_BYTES);
}
