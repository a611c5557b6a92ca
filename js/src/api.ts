// What the package exports beside `connect`, in a browser and in Node alike.

export { type ErrorKind, RefusedError, RingfoldError, ServiceError } from "./errors.js";
export type { Column, Input, Label, Model } from "./model.js";
export type { CallOptions, ConnectOptions, Progress, Sent } from "./options.js";
export type { Remote } from "./remote.js";
export type { Cell, Sample, Values } from "./samples.js";
