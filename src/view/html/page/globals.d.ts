// In every current browser, but not yet in the library of TypeScript 4.8.
declare const DecompressionStream: new (format: string) => TransformStream<Uint8Array, Uint8Array>;
