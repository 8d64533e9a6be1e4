openapi: 3.1.0
info:
  title: Weirgate admin API
  version: "1"
  license: { name: MIT, identifier: MIT }
servers: [{ url: http://127.0.0.1:9090 }]
security: [{ token: [] }, {}]
paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the process runs
      security: []
      responses:
        "200":
          description: Done.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /readyz:
    get:
      operationId: readiness
      summary: Whether it takes traffic
      security: []
      responses:
        "200":
          description: Done.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      security: []
      responses:
        "200":
          description: Done.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /api/status:
    get:
      operationId: getStatus
      summary: The limits, and this node's totals
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Status" } }
        default: { $ref: "#/components/responses/Error" }
  /api/top:
    get:
      operationId: getTop
      summary: The fleet's most refused and heaviest keys
      parameters:
        - name: limit
          in: query
          description: The name of one limit.
          schema: { type: string }
        - name: count
          in: query
          description: The most to give.
          schema: { type: integer, minimum: 1, maximum: 100, default: 10 }
        - name: distinct
          in: query
          description: One entry for each key, however many limits it is under.
          schema: { type: boolean, default: false }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [windowSeconds, refused, wouldRefuse, turnedAway, heaviest]
                additionalProperties: false
                properties:
                  windowSeconds: { type: integer }
                  refused: { $ref: "#/components/schemas/Ranking" }
                  wouldRefuse: { $ref: "#/components/schemas/Ranking" }
                  turnedAway: { $ref: "#/components/schemas/Ranking" }
                  heaviest: { $ref: "#/components/schemas/Ranking" }
        default: { $ref: "#/components/responses/Error" }
  /api/keys/lookup:
    post:
      operationId: lookUpKey
      summary: A key's balances
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [key]
              additionalProperties: false
              properties:
                key: { type: string }
                limit: { type: string }
                plan: { type: string }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/keys/reset:
    post:
      operationId: resetKey
      summary: Forget a key's usage, and lift its ban
      parameters: [{ $ref: "#/components/parameters/once" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [key, limit]
              additionalProperties: false
              properties:
                key: { type: string }
                limit: { type: string }
                plan: { type: string }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/keys/top-up:
    post:
      operationId: topUpKey
      summary: Give back some of what a key has used
      parameters: [{ $ref: "#/components/parameters/once" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [key, limit, tokens]
              additionalProperties: false
              properties:
                key: { type: string }
                limit: { type: string }
                tokens: { type: integer }
                plan: { type: string }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Balances" } }
        default: { $ref: "#/components/responses/Error" }
  /api/tenants:
    get:
      operationId: listTenants
      summary: List tenants by name
      parameters:
        - { $ref: "#/components/parameters/search" }
        - { $ref: "#/components/parameters/after" }
        - { $ref: "#/components/parameters/limit" }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [tenants, next]
                additionalProperties: false
                properties:
                  tenants:
                    type: array
                    items: { $ref: "#/components/schemas/Tenant" }
                  next:
                    type: [string, "null"]
                    description: The `after` of the next page.
        default: { $ref: "#/components/responses/Error" }
  /api/tenants/{name}:
    get:
      operationId: getTenant
      summary: Get a tenant
      parameters: [{ $ref: "#/components/parameters/name" }]
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Tenant" } }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: putTenant
      summary: Add or replace a tenant
      parameters:
        - { $ref: "#/components/parameters/name" }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                plan: { type: [string, "null"] }
                limits: { $ref: "#/components/schemas/Limits" }
                until: { type: [string, "null"] }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Tenant" } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: deleteTenant
      summary: Remove a tenant that has no consumers
      parameters:
        - { $ref: "#/components/parameters/name" }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers:
    get:
      operationId: listConsumers
      summary: List consumers by name
      parameters:
        - { $ref: "#/components/parameters/search" }
        - { $ref: "#/components/parameters/after" }
        - { $ref: "#/components/parameters/limit" }
        - name: tenant
          in: query
          description: Only those of this tenant.
          schema: { type: string }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [consumers, next]
                additionalProperties: false
                properties:
                  consumers:
                    type: array
                    items: { $ref: "#/components/schemas/Consumer" }
                  next:
                    type: [string, "null"]
                    description: The `after` of the next page.
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}:
    get:
      operationId: getConsumer
      summary: Get a consumer
      parameters: [{ $ref: "#/components/parameters/name" }]
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Consumer" } }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: putConsumer
      summary: Add or replace a consumer
      parameters:
        - { $ref: "#/components/parameters/name" }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tenant: { type: [string, "null"] }
                plan: { type: [string, "null"] }
                limits: { $ref: "#/components/schemas/Limits" }
      responses:
        "200":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Consumer" } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: deleteConsumer
      summary: Remove a consumer and its keys
      parameters:
        - { $ref: "#/components/parameters/name" }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}/keys:
    post:
      operationId: addKey
      summary: Issue a key, or add the hash of one
      parameters:
        - { $ref: "#/components/parameters/name" }
        - { $ref: "#/components/parameters/once" }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                hash:
                  type: string
                  description: "`sha256:` and 64 hex digits."
                expiresAt: { type: [string, "null"] }
      responses:
        "201":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [id]
                additionalProperties: false
                properties:
                  id: { type: string }
                  key:
                    type: string
                    description: Shown this once, and only if Weirgate made it.
        default: { $ref: "#/components/responses/Error" }
  /api/consumers/{name}/keys/{id}:
    delete:
      operationId: revokeKey
      summary: Revoke a key
      parameters:
        - { $ref: "#/components/parameters/name" }
        - { $ref: "#/components/parameters/id" }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/bans:
    get:
      operationId: listBans
      summary: List the bans in force
      parameters:
        - { $ref: "#/components/parameters/search" }
        - { $ref: "#/components/parameters/after" }
        - { $ref: "#/components/parameters/limit" }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [bans, next]
                additionalProperties: false
                properties:
                  bans: { type: array, items: { $ref: "#/components/schemas/Ban" } }
                  next:
                    type: [string, "null"]
                    description: The `after` of the next page.
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: addBan
      summary: Ban one of an address or range, a consumer and a tenant
      parameters: [{ $ref: "#/components/parameters/once" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [for]
              additionalProperties: false
              properties:
                for: { type: string, description: "A duration, such as `1h`." }
                ip: { type: string }
                consumer: { type: string }
                tenant: { type: string }
                reason: { type: string, maxLength: 500 }
      responses:
        "201":
          description: Done.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Ban" } }
        default: { $ref: "#/components/responses/Error" }
  /api/bans/{id}:
    delete:
      operationId: deleteBan
      summary: Lift a ban
      parameters:
        - { $ref: "#/components/parameters/id" }
        - { $ref: "#/components/parameters/once" }
      responses:
        "204": { description: Done. }
        default: { $ref: "#/components/responses/Error" }
  /api/usage:
    get:
      operationId: getUsage
      summary: Usage by UTC day
      parameters:
        - name: by
          in: query
          description: What has a row.
          schema:
            type: string
            enum: [tenant, consumer]
            default: tenant
        - name: from
          in: query
          description: "The first day. Default: the first of the month of `to`."
          schema: { type: string }
        - name: to
          in: query
          description: "The last day. Default: today."
          schema: { type: string }
        - name: tenant
          in: query
          description: Only this one.
          schema: { type: string }
        - name: consumer
          in: query
          description: Only this one.
          schema: { type: string }
        - name: format
          in: query
          description: The form of the answer.
          schema: { type: string, enum: [json, csv], default: json }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [usage]
                additionalProperties: false
                properties:
                  usage:
                    type: array
                    items: { $ref: "#/components/schemas/Usage" }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/Error" }
  /api/refusals:
    get:
      operationId: listRefusals
      summary: The fleet's recent refusals, the latest first
      parameters:
        - name: requestId
          in: query
          description: Only this request.
          schema: { type: string }
        - name: key
          in: query
          description: An address, a consumer, a tenant, or a key of a limit.
          schema: { type: string }
        - { $ref: "#/components/parameters/limit" }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [scope, refusals]
                additionalProperties: false
                properties:
                  scope:
                    type: string
                    description: "`node` on the memory store, and while Redis is away."
                    enum: [fleet, node]
                  refusals:
                    type: array
                    items: { $ref: "#/components/schemas/Refusal" }
        default: { $ref: "#/components/responses/Error" }
  /api/nodes:
    get:
      operationId: listNodes
      summary: The fleet's serving processes
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [scope, nodes]
                additionalProperties: false
                properties:
                  scope:
                    type: string
                    description: "`node` on the memory store, and while Redis is away."
                    enum: [fleet, node]
                  nodes: { type: array, items: { $ref: "#/components/schemas/Node" } }
        default: { $ref: "#/components/responses/Error" }
  /api/export:
    get:
      operationId: export
      summary: Customers, bans and usage as one file
      responses:
        "200":
          description: Done.
          content: { application/x-ndjson: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /api/import:
    post:
      operationId: import
      summary: Merge a file from `/api/export`
      requestBody:
        content: { application/x-ndjson: { schema: { type: string } } }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [read, imported]
                additionalProperties: false
                properties: { read: { type: integer }, imported: { type: integer } }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: One of `admin.token`. Without any, only loopback is served.
  parameters:
    name:
      name: name
      in: path
      required: true
      schema: { type: string, maxLength: 64 }
    id:
      name: id
      in: path
      required: true
      schema: { type: string }
    search:
      name: search
      in: query
      description: Text to find, in any letter case.
      schema: { type: string }
    after:
      name: after
      in: query
      description: The `next` of the page before.
      schema: { type: string }
    limit:
      name: limit
      in: query
      description: The most to give.
      schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
    once:
      name: Idempotency-Key
      in: header
      description: A change that is sent again with this within a day happens once.
      schema: { type: string }
  responses:
    Error:
      description: Nothing was changed, unless the message says otherwise.
      content:
        application/json: { schema: { $ref: "#/components/schemas/Error" } }
  schemas:
    Error:
      type: object
      required: [error]
      additionalProperties: false
      properties:
        error:
          type: object
          required: [code, message]
          additionalProperties: false
          properties:
            code: { type: string }
            message:
              type: string
              description: For a bad field, it starts with the name of that.
    Limits:
      type: object
      additionalProperties:
        oneOf:
          - { const: unlimited }
          - type: object
            additionalProperties: false
            properties:
              rate: { type: string }
              burst: { type: [integer, string] }
              queue: { type: [integer, string] }
              max: { type: [integer, string] }
              weight: { type: [number, string] }
      description: Numbers by the name of the limit, on top of the plan's.
    Tenant:
      type: object
      required: [name, plan, limits, until, source]
      additionalProperties: false
      properties:
        name: { type: string }
        plan: { type: [string, "null"] }
        limits: { $ref: "#/components/schemas/Limits" }
        until:
          type: [string, "null"]
          description: When `limits` lapse.
        source:
          type: string
          description: Those in the policy file are read-only.
          enum: [api, policy]
    Consumer:
      type: object
      required: [name, tenant, plan, limits, keys, source]
      additionalProperties: false
      properties:
        name: { type: string }
        tenant: { type: [string, "null"] }
        plan: { type: [string, "null"] }
        limits: { $ref: "#/components/schemas/Limits" }
        keys:
          type: array
          items:
            type: object
            required: [id, createdAt, expiresAt]
            additionalProperties: false
            properties:
              id: { type: string }
              createdAt: { type: [string, "null"] }
              expiresAt: { type: [string, "null"] }
        source:
          type: string
          description: Those in the policy file are read-only.
          enum: [api, policy]
    Ban:
      type: object
      required: [id, until]
      additionalProperties: false
      properties:
        id: { type: string }
        until: { type: string }
        ip: { type: string }
        consumer: { type: string }
        tenant: { type: string }
        reason: { type: string }
        limit:
          type: string
          description: With `key`, for a ban that a limit made.
        key: { type: string }
    Usage:
      type: object
      required: [day, tenant, allowed, refused, tokens]
      additionalProperties: false
      properties:
        day: { type: string }
        tenant: { type: [string, "null"] }
        allowed: { type: integer }
        refused: { type: integer }
        tokens: { type: object, additionalProperties: { type: integer } }
        consumer: { type: [string, "null"] }
    Refusal:
      type: object
      required:
        - arrivedAt
        - requestId
        - address
        - method
        - host
        - path
        - cause
        - limits
      additionalProperties: false
      properties:
        arrivedAt: { type: string }
        requestId: { type: string }
        address: { type: string }
        method: { type: string }
        host: { type: string }
        path: { type: string }
        cause:
          type: string
          description: "`rate-limited`, `never-fits`, `store-unavailable`, `table-full`, `overloaded`, or the code of the answer."
        limits:
          type: array
          items:
            type: object
            required: [limit, key, cost, allowed, remaining]
            additionalProperties: false
            properties:
              limit: { type: string }
              key: { type: string }
              cost: { type: integer }
              allowed: { type: boolean }
              remaining: { type: integer }
              banned: { type: boolean }
              shadow: { type: boolean }
        queues:
          type: array
          description: The fair queues that it came to, as in the decision log.
          items:
            type: object
            required: [limit, key, weight, priority]
            additionalProperties: false
            properties:
              limit: { type: string }
              key: { type: string }
              weight: { type: number }
              priority: { type: string, enum: [high, normal, low] }
              shadow: { type: boolean }
              result:
                type: string
                enum: [seated, left, waiting, waited-too-long, over-share, queue-full]
              waitedMs: { type: number }
              seats: { type: number }
              waiting: { type: integer }
        consumer: { type: string }
        tenant: { type: string }
        plan: { type: string }
        limitedBy: { type: string }
        retryAfterMs: { type: [number, "null"] }
        delayMs: { type: number }
        degraded: { type: boolean }
    Node:
      type: object
      required:
        - id
        - name
        - version
        - startedAt
        - policyHash
        - reloadError
        - isThis
      additionalProperties: false
      properties:
        id: { type: string }
        name: { type: string }
        version: { type: string }
        startedAt: { type: string }
        policyHash: { type: string }
        reloadError: { type: [string, "null"] }
        isThis: { type: boolean }
    Ranking:
      type: array
      items:
        type: object
        required: [limit, key, count]
        additionalProperties: false
        properties:
          limit:
            type: string
            description: In `turnedAway`, it is empty unless a `global` limit was the cause.
          key: { type: string }
          count: { type: number }
          cause:
            type: string
            description: Only in `turnedAway`. It is as in a refusal.
          otherLimits:
            type: integer
            description: With `distinct`, how many more limits have this key.
    Balances:
      type: object
      required: [scope, degraded, balances]
      additionalProperties: false
      properties:
        scope:
          type: string
          description: "`node` on the memory store, and while Redis is away."
          enum: [fleet, node]
        degraded: { type: boolean }
        unused:
          type: boolean
          description: For a look-up, whether nothing is spent under the key.
        similar:
          type: array
          items: { type: string }
          description: For a look-up, the names that are close to an unused key.
        callerBannedUntil:
          type: number
          description: For a look-up, when a ban from `/api/bans` on this caller ends.
        change:
          type: object
          description: What a reset or a top-up did. A balance in debt is negative.
          required: [before, after]
          additionalProperties: false
          properties:
            before: { type: integer }
            after: { type: integer }
            given:
              type: integer
              description: How many of a top-up's tokens there was room for.
            repeated:
              type: boolean
              description: Whether an earlier request with this Idempotency-Key made the change.
        balances:
          type: array
          items:
            type: object
            required:
              - limit
              - key
              - plan
              - algorithm
              - slots
              - unlimited
              - capacity
              - remaining
              - resetMs
              - debt
              - refuses
              - shadow
              - startsEmpty
            additionalProperties: false
            properties:
              limit: { type: string }
              key: { type: string }
              plan: { type: [string, "null"] }
              algorithm: { type: string }
              slots: { type: boolean }
              unlimited: { type: boolean }
              capacity: { type: [integer, "null"] }
              remaining: { type: [integer, "null"] }
              resetMs: { type: number }
              debt: { type: integer }
              refuses: { type: boolean }
              shadow: { type: boolean }
              startsEmpty: { type: boolean }
              bannedUntil: { type: number }
              planSeenAt: { type: number }
              planIsUnknown: { type: boolean }
    Status:
      type: object
      required: [now, node, store, requests, rejections, reloadError, limits, queues]
      additionalProperties: false
      properties:
        now: { type: number }
        node:
          type: object
          required: [name, workers, startedAt]
          additionalProperties: false
          properties:
            name: { type: string }
            workers: { type: integer }
            startedAt: { type: number }
        store:
          type: object
          required: [kind, degraded, nodes, calls, callSeconds, errors]
          additionalProperties: false
          properties:
            kind: { type: string, enum: [memory, redis] }
            degraded: { type: boolean }
            nodes: { type: integer }
            calls: { type: integer }
            callSeconds: { type: number }
            errors: { type: integer }
        requests:
          type: object
          required: [allowed, refused]
          additionalProperties: false
          properties: { allowed: { type: integer }, refused: { type: integer } }
        rejections: { type: object, additionalProperties: { type: integer } }
        reloadError: { type: [string, "null"] }
        limits:
          type: array
          items:
            type: object
            required:
              - name
              - algorithm
              - summary
              - by
              - fingerprints
              - shadow
              - plans
              - allowed
              - refused
              - enforced
              - wouldRefuse
              - fill
              - globalFill
            additionalProperties: false
            properties:
              name: { type: string }
              algorithm: { type: string }
              summary: { type: string }
              by: { type: array, items: { type: string } }
              fingerprints: { type: array, items: { type: string } }
              shadow: { type: boolean }
              plans: { type: array, items: { type: string } }
              allowed: { type: integer }
              refused: { type: integer }
              enforced: { type: integer }
              wouldRefuse: { type: integer }
              fill: { type: array, items: { type: integer } }
              globalFill: { type: [number, "null"] }
        queues:
          type: array
          description: One for each fair queue and upstream that has had a request.
          items:
            type: object
            required:
              - limit
              - upstream
              - phase
              - seats
              - seatsTaken
              - waiting
              - maxWaitMs
              - latencyMs
              - heaviest
              - waited
              - waitedMs
              - turnedAway
            additionalProperties: false
            properties:
              limit: { type: string }
              upstream: { type: string }
              phase: { type: string, enum: [fixed, open, ramp, hold] }
              seats: { type: number }
              seatsTaken: { type: integer }
              waiting: { type: integer }
              maxWaitMs: { type: number }
              latencyMs: { type: number }
              waited: { type: integer }
              waitedMs: { type: number }
              turnedAway: { type: integer }
              heaviest:
                type: array
                items:
                  type: object
                  required: [key, weight, share, seats, waiting]
                  additionalProperties: false
                  properties:
                    key: { type: string }
                    weight: { type: number }
                    share: { type: number }
                    seats: { type: integer }
                    waiting: { type: integer }
