declare module 'hpack.js' {
  interface Decoder {
    push(bytes: Buffer): void;
    isEmpty(): boolean;
    decodeBit(): number;
    decodeInt(): number;
    decodeStr(): Uint8Array | number[];
  }

  interface Encoder {
    encodeBits(bits: number, count: number): void;
    encodeStr(bytes: Uint8Array, isHuffman: boolean): void;
    render(): Buffer[];
  }

  interface Table {
    lookup(index: number): { name: string; value: string };
    add(name: string, value: string, nameSize: number, valueSize: number): void;
    updateSize(size: number): void;
  }

  const hpack: {
    decoder: { create(): Decoder };
    encoder: { create(): Encoder };
    table: { create(options: { maxSize: number }): Table };
  };
  export default hpack;
}
