// Reads LiteLLM's model_prices_and_context_window.json, whose prices are in dollars for one token.

import { type Band, inOrder, type ModelPrice } from '../metering/llm/prices.ts';
import type { TokenClass } from '../metering/llm/step.ts';
import { isMapValue } from './fields.ts';

const CLASSES: Record<string, TokenClass> = {
  input_cost_per_token: 'input',
  output_cost_per_token: 'output',
  cache_read_input_token_cost: 'cachedInput',
  input_cost_per_token_cache_hit: 'cachedInput',
  input_cost_per_audio_token: 'audioInput',
  output_cost_per_audio_token: 'audioOutput',
  output_cost_per_image_token: 'imageOutput',
  cache_creation_input_token_cost: 'cacheWrite',
  cache_creation_input_token_cost_above_1hr: 'cacheWrite1h',
};
const PRICE_KEY = new RegExp(
  `^(${Object.keys(CLASSES).reverse().join('|')})(?:_above_(\\d+)k_tokens)?(?:_([a-z]+))?$`,
);
// The dearest model costs 0.0006.
const MOST_FOR_ONE_TOKEN = 0.01;

/** Throws a RangeError that names the line. Entries with no price for a token of input are left out. */
export function readLiteLlmPrices(text: string): Map<string, ModelPrice> {
  const prices = new Map<string, ModelPrice>();
  for (const [model, entry] of Object.entries(parse(text))) {
    if (model === 'sample_spec' || !isMapValue(entry)) continue;
    const bands = bandsOf(entry, (key, fault) => {
      const at = text.indexOf(
        `"${key}"`,
        text.search(new RegExp(`${escaped(JSON.stringify(model))}\\s*:`)),
      );
      throw new RangeError(`line ${lineAt(text, at)} of that file: ${key} of ${model} ${fault}`);
    });
    const [usual] = bands;
    if (usual?.above === 0 && usual.tier === '' && usual.rates.input !== undefined)
      prices.set(model.toLowerCase(), bands);
  }
  if (prices.size > 0) return prices;
  throw new RangeError("that file has no input_cost_per_token, so it is not in LiteLLM's format");
}

function parse(text: string): Record<string, unknown> {
  try {
    const table = JSON.parse(text.replace(/^\ufeff/, ' '));
    return isMapValue(table) ? table : {};
  } catch (error) {
    const [, at] = /position (\d+)/.exec((error as Error).message) ?? [];
    throw new RangeError(
      `that file is not JSON${at ? `, at line ${lineAt(text, Number(at))}` : ''}`,
    );
  }
}

function bandsOf(
  entry: Record<string, unknown>,
  refuse: (key: string, fault: string) => never,
): ModelPrice {
  const bands = new Map<string, Band>();
  // Some entries give their prices as a list of ranges of input, each with the usual keys.
  const ranges = Array.isArray(entry.tiered_pricing) ? entry.tiered_pricing.filter(isMapValue) : [];
  for (const part of [...ranges, entry]) {
    for (const [key, value] of Object.entries(part)) {
      const [, name, thousands, tier = ''] = PRICE_KEY.exec(key) ?? [];
      if (name === undefined || value === null) continue;
      if (typeof value !== 'number') refuse(key, 'must be a number');
      if (value < 0) refuse(key, 'cannot be negative');
      if (value > MOST_FOR_ONE_TOKEN)
        refuse(key, 'looks like the price of a million tokens, and this format is for one');
      const above = thousands
        ? 1000 * Number(thousands)
        : Number((part.range as unknown[])?.[0]) || 0;
      const band = bands.get(`${above} ${tier}`) ?? { above, tier, rates: {} };
      band.rates[CLASSES[name] as TokenClass] = value * 1e6;
      bands.set(`${above} ${tier}`, band);
    }
  }
  const { fast } = isMapValue(entry.provider_specific_entry) ? entry.provider_specific_entry : {};
  const usual = [...bands.values()].filter(({ tier }) => tier === '');
  return inOrder([
    ...bands.values(),
    ...(Number(fast) > 0 ? usual.map((band) => faster(band, Number(fast))) : []),
  ]);
}

/** Anthropic's `speed: fast` multiplies every price. */
function faster({ above, rates }: Band, factor: number): Band {
  const scaled = Object.entries(rates).map(([name, rate = 0]) => [name, rate * factor]);
  return { above, tier: 'fast', rates: Object.fromEntries(scaled) };
}

const lineAt = (text: string, at: number): number =>
  text.slice(0, Math.max(0, at)).split('\n').length;

const escaped = (text: string): string => text.replace(/\W/g, '\\$&');
