// An OTLP receiver. Its schema has the field numbers of opentelemetry-proto, and shares nothing with the SDK.
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { expect, onTestFinished } from 'vitest';
import { startUpstream } from './http.js';

const Export = protobuf
  .parse(`
    syntax = "proto3";
    message Export { repeated ResourceSpans resource_spans = 1; }
    message ResourceSpans { Resource resource = 1; repeated ScopeSpans scope_spans = 2; }
    message Resource { repeated KeyValue attributes = 1; }
    message ScopeSpans { repeated Span spans = 2; }
    message Span {
      bytes trace_id = 1; bytes span_id = 2; string trace_state = 3; bytes parent_span_id = 4;
      string name = 5; int32 kind = 6; repeated KeyValue attributes = 9; Status status = 15;
    }
    message Status { int32 code = 3; }
    message KeyValue { string key = 1; AnyValue value = 2; }
    message AnyValue {
      oneof value { string string_value = 1; bool bool_value = 2; int64 int_value = 3; double double_value = 4; }
    }`)
  .root.lookupType('Export');

const EXPORT_PATH = '/opentelemetry.proto.collector.trace.v1.TraceService/Export';

const decode = (bytes) => Export.toObject(Export.decode(bytes), { longs: Number });
const hex = (id) => (typeof id === 'string' ? id : id?.toString('hex')) || undefined;
const valuesOf = (attributes) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

function spansIn({ resourceSpans }) {
  return resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans
      .flatMap(({ spans }) => spans)
      .map((span) => ({
        ...span,
        traceId: hex(span.traceId),
        spanId: hex(span.spanId),
        parentSpanId: hex(span.parentSpanId),
        attributes: valuesOf(span.attributes),
        resource: valuesOf(resource.attributes),
        isError: span.status?.code === 2,
      })),
  );
}

async function serveGrpc(take) {
  const server = new Server();
  const handle = ({ request }, answer) => {
    take(decode(request));
    answer(null, Buffer.alloc(0));
  };
  const same = (bytes) => bytes;
  server.register(EXPORT_PATH, handle, same, same, 'unary');
  const bind = promisify(server.bindAsync).bind(server);
  const port = await bind('127.0.0.1:0', ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  return { url: `http://127.0.0.1:${port}` };
}

/** Over HTTP it answers with `collector.status`, or not at all while that is 0. */
export async function startCollector(protocol = 'http') {
  const spans = [];
  const take = (message) => spans.push(...spansIn(message));
  const collector = await (protocol === 'grpc'
    ? serveGrpc(take)
    : startUpstream(async (request, response) => {
        const bytes = await buffer(request).catch(() => undefined);
        if (bytes === undefined || collector.status === 0) return;
        const isJson = request.headers['content-type'] === 'application/json';
        if (collector.status === 200) take(isJson ? JSON.parse(bytes) : decode(bytes));
        response.writeHead(collector.status).end();
      }));
  return Object.assign(collector, {
    spans,
    status: 200,
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_BSP_SCHEDULE_DELAY: '5' },
    async received(count) {
      await expect.poll(() => spans.length).toBe(count);
      return spans;
    },
  });
}

export const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';
export const CALLER_SPAN = '00f067aa0ba902b7';
export const traceparent = `00-${TRACE_ID}-${CALLER_SPAN}-01`;
