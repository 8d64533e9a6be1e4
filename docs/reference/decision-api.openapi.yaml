# `npm run schema` writes this file from src/fronts/decision-api/openapi.ts.

openapi: 3.1.0
info:
  title: Weirgate decision API
  version: "1"
  license: { name: MIT, identifier: MIT }
servers: [{ url: http://127.0.0.1:9003 }]
security: [{ token: [] }, {}]
paths:
  /v1/consume:
    post:
      operationId: consume
      summary: Charge every limit, or none
      parameters:
        - name: Idempotency-Key
          in: header
          description: A call that is sent again with this within 10 minutes takes effect once.
          schema: { type: string, minLength: 1, maxLength: 255 }
      requestBody:
        required: true
        content:
          application/json: { schema: { $ref: "#/components/schemas/Question" } }
      responses:
        "200":
          description: The answer, which may be a refusal.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Decision" } }
        default: { $ref: "#/components/responses/Error" }
  /v1/peek:
    post:
      operationId: peek
      summary: See what consume would answer
      requestBody:
        required: true
        content:
          application/json: { schema: { $ref: "#/components/schemas/Question" } }
      responses:
        "200":
          description: The answer, which may be a refusal.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Decision" } }
        default: { $ref: "#/components/responses/Error" }
  /v1/settle:
    post:
      operationId: settle
      summary: Correct the cost and free any slots
      parameters:
        - name: Idempotency-Key
          in: header
          description: A call that is sent again with this within 10 minutes takes effect once.
          schema: { type: string, minLength: 1, maxLength: 255 }
      requestBody:
        required: true
        content:
          application/json: { schema: { $ref: "#/components/schemas/Settlement" } }
      responses:
        "200":
          description: The answer, which may be a refusal.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Settled" } }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: "`decisionApi.token`. Without one, only loopback is served."
  responses:
    Error:
      description: The call got no decision.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
  schemas:
    Question:
      type: object
      properties:
        keys:
          type: object
          propertyNames: { type: string }
          additionalProperties:
            anyOf:
              - { type: string, minLength: 1 }
              - { type: array, items: { type: string, minLength: 1 } }
          minProperties: 1
          maxProperties: 32
          description: For each limit by name, the value of its `by`, or a list if that has several parts.
        cost:
          description: One number, or a number for each limit by name. It is whole, except in money, where $1.50 is 1.5.
          anyOf:
            - { type: number, minimum: 0 }
            - type: object
              propertyNames: { type: string }
              additionalProperties: { type: number, minimum: 0 }
      required: [keys]
      additionalProperties: false
    Decision:
      type: object
      properties:
        allowed: { type: boolean }
        remaining:
          anyOf: [{ type: number, minimum: 0 }, { type: "null" }]
          description: What is left. Null if there is no end to it.
        retryAfterMs:
          anyOf: [{ type: number, minimum: 0 }, { type: "null" }]
          description: The least wait after which the cost fits. Null if no wait helps.
        resetMs:
          anyOf: [{ type: number, minimum: 0 }, { type: "null" }]
          description: The time until the key is as good as unused.
        delayMs:
          type: number
          minimum: 0
          description: How long a queued caller must wait before it proceeds.
        limitedBy:
          description: The refusing limit that needs the longest wait.
          type: string
        reason:
          type: string
          enum:
            - rate-limited
            - never-fits
            - out-of-credits
            - banned
            - unknown-caller
            - store-unavailable
            - table-full
        degraded:
          type: boolean
          description: Whether it was decided without Redis.
        at:
          type: number
          description: When it was decided, in epoch milliseconds.
        id:
          description: Given if there is a cost to settle or a slot to free.
          type: string
        limits:
          type: object
          propertyNames: { type: string }
          additionalProperties:
            type: object
            properties:
              allowed: { type: boolean }
              remaining:
                anyOf: [{ type: number, minimum: 0 }, { type: "null" }]
                description: What is left. Null if there is no end to it.
              retryAfterMs:
                anyOf: [{ type: number, minimum: 0 }, { type: "null" }]
                description: The least wait after which the cost fits. Null if no wait helps.
              resetMs:
                anyOf: [{ type: number, minimum: 0 }, { type: "null" }]
                description: The time until the key is as good as unused.
              delayMs:
                type: number
                minimum: 0
                description: How long a queued caller must wait before it proceeds.
              capacity: { anyOf: [{ type: number, minimum: 0 }, { type: "null" }] }
            required: [allowed, remaining, retryAfterMs, resetMs, delayMs, capacity]
            additionalProperties: false
      required:
        - allowed
        - remaining
        - retryAfterMs
        - resetMs
        - delayMs
        - degraded
        - at
        - limits
      additionalProperties: false
    Settlement:
      type: object
      properties:
        id: { type: string }
        cost:
          description: One number, or a number for each limit by name. It is whole, except in money, where $1.50 is 1.5.
          anyOf:
            - { type: number, minimum: 0 }
            - type: object
              propertyNames: { type: string }
              additionalProperties: { type: number, minimum: 0 }
      required: [id]
      additionalProperties: false
    Settled:
      type: object
      properties:
        settled:
          type: boolean
          description: False if an earlier call settled it, so that this one changed nothing.
      required: [settled]
      additionalProperties: false
    Error:
      type: object
      properties:
        error:
          type: object
          properties:
            code:
              type: string
              enum:
                - BAD_REQUEST
                - UNKNOWN_FIELD
                - UNKNOWN_LIMIT
                - UNSUPPORTED_LIMIT
                - BAD_KEY
                - BAD_COST
                - UNKNOWN_ID
                - UNAUTHORIZED
                - LOOPBACK_ONLY
                - UNTRUSTED_HOST
                - CROSS_SITE
                - NOT_FOUND
                - METHOD_NOT_ALLOWED
                - IDEMPOTENCY_KEY_REUSED
                - OUTCOME_UNKNOWN
                - BODY_TOO_LARGE
                - NOT_JSON
                - INTERNAL_ERROR
                - TOO_MANY_OPEN
                - STORE_UNAVAILABLE
            message: { type: string }
            field:
              description: The field or header that is at fault.
              type: string
          required: [code, message]
          additionalProperties: false
      required: [error]
      additionalProperties: false
