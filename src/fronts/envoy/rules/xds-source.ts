import { GrpcStatus } from '../../../core/grpc-status.ts';
import { SetupError } from '../../../core/setup-error.ts';
import { sleep } from '../../../core/sleep.ts';
import { type GrpcTarget, streamingCall } from '../../../transport/grpc/client.ts';
import { UNITS } from '../messages.ts';
import { fromStruct, PROTOCOL, type Struct, toStruct } from '../protocol.ts';
import type { Limits } from './limits.ts';
import type { Level, RuleListener, RuleSource, Rules } from './rule.ts';
import { type RuleFileContext, readRuleFile } from './rule-file.ts';

const PATH = '/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources';
const TYPE_URL = 'type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig';
const SILENCE_MS = 10_000;

export interface XdsOptions extends Pick<RuleFileContext, 'mergeDomains' | 'quotaMode'> {
  readonly target: GrpcTarget;
  /** Read for each connection, since certificates are renewed. */
  readonly readTls: () => GrpcTarget['tls'];
  readonly nodeId: string;
  readonly nodeMetadata: Record<string, string>;
  readonly firstRetryMs: number;
  readonly longestRetryMs: number;
}

interface DiscoveryResponse {
  readonly versionInfo: string;
  readonly nonce: string;
  readonly typeUrl: string;
  readonly resources: readonly { readonly typeUrl: string; readonly value: Uint8Array }[];
}

/** Rules from a control plane, over the state-of-the-world form of the aggregated discovery service. */
export class XdsSource implements RuleSource {
  private readonly closed = new AbortController();

  constructor(
    private readonly options: XdsOptions,
    private readonly limits: Limits,
  ) {}

  follow(listener: RuleListener, mayBeEmpty: boolean): Promise<void> {
    return new Promise((resolve) => {
      if (mayBeEmpty) resolve();
      this.stayConnected(listener, resolve);
    });
  }

  close(): void {
    this.closed.abort();
  }

  private async stayConnected(listener: RuleListener, onRules: () => void): Promise<void> {
    const { target, readTls, firstRetryMs, longestRetryMs, nodeId } = this.options;
    const { signal } = this.closed;
    let failures = 0;
    let lastFault: string | undefined;
    const report = (fault?: Error): void => {
      if (fault?.message !== lastFault && !signal.aborted) listener.connection(fault);
      lastFault = fault?.message;
    };
    while (!signal.aborted) {
      // A control plane that restarts may count its versions anew, so each stream asks for everything.
      let versionInfo = '';
      const silence = setTimeout(
        () => report(new Error(`${target.authority} has sent no rules for the node ${nodeId}`)),
        SILENCE_MS,
      );
      const answer = async (bytes: Buffer): Promise<Uint8Array | undefined> => {
        const response = PROTOCOL.lookupType('DiscoveryResponse').decode(
          bytes,
        ) as unknown as DiscoveryResponse;
        if (response.typeUrl !== TYPE_URL) return undefined;
        clearTimeout(silence);
        report();
        failures = 0;
        const { nonce: responseNonce } = response;
        try {
          listener.loaded(await this.rulesIn(response));
          onRules();
          versionInfo = response.versionInfo;
          return this.request({ versionInfo, responseNonce });
        } catch (error) {
          listener.rejected(error);
          // Some control planes answer a rejection with the same rules at once.
          await sleep(firstRetryMs, signal);
          const errorDetail = {
            code: GrpcStatus.INVALID_ARGUMENT,
            message: (error as Error).message,
          };
          return this.request({ versionInfo, responseNonce, errorDetail });
        }
      };
      try {
        await streamingCall({ ...target, tls: readTls() }, PATH, this.request({}), answer, signal);
      } catch (error) {
        failures++;
        report(error as Error);
      }
      clearTimeout(silence);
      const waitMs = Math.min(longestRetryMs, firstRetryMs * 2 ** (failures - 1));
      await sleep(waitMs * (0.5 + Math.random() / 2), signal).catch(() => {});
    }
  }

  private request(fields: object): Uint8Array {
    const node = { id: this.options.nodeId, metadata: toStruct(this.options.nodeMetadata) };
    return PROTOCOL.lookupType('DiscoveryRequest')
      .encode({ ...fields, node, typeUrl: TYPE_URL })
      .finish();
  }

  /** Each resource is read as the rule file that says the same, so that both pass the same checks. */
  private async rulesIn({ resources }: DiscoveryResponse): Promise<Rules> {
    const context = { ...this.options, limits: this.limits, domains: new Map<string, Level>() };
    const config = PROTOCOL.lookupType('Config');
    const problems: string[] = [];
    for (const { typeUrl, value } of resources) {
      if (typeUrl !== TYPE_URL) throw new SetupError([`a resource has the type ${typeUrl}`]);
      const { name, ...file } = config.toObject(config.decode(value));
      const label = name || file.domain || 'a resource';
      const found = await readRuleFile('', asRuleFile(file), context);
      problems.push(...found.map((problem) => `${label}${problem.replace(/^:\d+/, '')}`));
    }
    if (problems.length > 0) throw new SetupError(problems);
    return context.domains;
  }
}

/** JSON is YAML. */
function asRuleFile(file: object): string {
  const plain = ({ metadata, rate_limit: limit, descriptors, ...rest }: ConfigNode): object => ({
    ...rest,
    metadata: metadata && fromStruct(metadata),
    rate_limit: limit && {
      ...limit,
      unit: limit.unit ? `${UNITS[limit.unit] ?? limit.unit}` : undefined,
    },
    descriptors: descriptors?.map(plain),
  });
  return JSON.stringify(plain(file));
}

interface ConfigNode {
  readonly metadata?: Struct;
  readonly rate_limit?: { readonly unit?: number };
  readonly descriptors?: ConfigNode[];
}
