// What Envoy sends to an external processor, by the numbers in envoy/service/ext_proc/v3/external_processor.proto.
import protobuf from 'protobufjs';

/** Each field is its number and a value: text, bytes, a whole number, or a list of further fields. */
function encode(fields) {
  const writer = protobuf.Writer.create();
  for (const [number, value] of fields) {
    if (typeof value === 'number') writer.uint32(number << 3).uint32(value);
    else
      writer
        .uint32((number << 3) | 2)
        .bytes(Array.isArray(value) ? encode(value) : Buffer.from(value));
  }
  return writer.finish();
}

const headers = (all, isLast) => [
  [
    1,
    Object.entries(all).map(([name, value]) => [
      1,
      [
        [1, name],
        [3, value],
      ],
    ]),
  ],
  [3, Number(isLast)],
];

export function requestHeaders(all, isLast = true, source = '192.0.2.1:5000') {
  const usual = { ':authority': 'api.test', ':path': '/', ':method': isLast ? 'GET' : 'POST' };
  const address = [
    1,
    [
      [1, 'source.address'],
      [2, [[3, source]]],
    ],
  ];
  return encode([
    [2, headers({ ...usual, ...all }, isLast)],
    [
      9,
      [
        [1, 'envoy.filters.http.ext_proc'],
        [2, source ? [address] : []],
      ],
    ],
  ]);
}

export const responseHeaders = (all, isLast = false) =>
  encode([[3, headers({ ':status': '200', ...all }, isLast)]]);

export const requestBody = (bytes, isLast = true) =>
  encode([
    [
      4,
      [
        [1, bytes],
        [2, Number(isLast)],
      ],
    ],
  ]);
