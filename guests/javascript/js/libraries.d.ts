// The parts of libraries, and of QuickJS, that have no types of their own.

declare module "undici/lib/web/fetch/formdata.js" {
  export const FormData: typeof globalThis.FormData;
}

declare module "undici/lib/web/fetch/headers.js" {
  export const Headers: typeof globalThis.Headers;
}

declare module "undici/lib/web/fetch/request.js" {
  export const Request: typeof globalThis.Request;
}

declare module "undici/lib/web/fetch/response.js" {
  interface InnerResponse {
    readonly headersList: { append(name: string, value: string, isLowerCase: boolean): void };
  }
  export const Response: typeof globalThis.Response;
  export function makeResponse(fields: object): InnerResponse;
  export function fromInnerResponse(inner: InnerResponse, guard: "immutable"): globalThis.Response;
}

interface Uint8Array<TArrayBuffer> {
  toHex(): string;
  toBase64(options?: { alphabet: "base64url"; omitPadding: boolean }): string;
}

interface Uint8ArrayConstructor {
  fromBase64(text: string): Uint8Array;
  fromHex(text: string): Uint8Array;
}
