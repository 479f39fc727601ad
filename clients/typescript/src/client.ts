import { batched, substitutesAsked, Text, whole } from "./chunks.js";
import { Connection } from "./connection.js";
import * as api from "./generated/index.recsys_api.v1.js";

const RELOAD_TIMEOUT_MS = 300_000;

const matching = api.MatchingServiceService;
const replacement = api.ReplacementServiceService;
const selection = api.SelectionServiceService;
const catalog = api.CatalogServiceService;
const feedback = api.FeedbackServiceService;
const admin = api.AdminServiceService;

/** A connection to a sidecar. A failed call rejects with gRPC's `ServiceError`. */
export class Client extends Connection {
  readonly matchOffers = this.unary(matching.matchOffers, api.MatchOffersRequest, batched("offers", api.Offer));
  readonly scoreOffers = this.unary(matching.scoreOffers, api.ScoreOffersRequest, batched("pairs", api.OfferPair));
  readonly streamMatchOffers = this.streaming(matching.streamMatchOffers, api.StreamMatchOffersRequest);

  readonly getReplacements = this.unary(replacement.getReplacements, api.GetReplacementsRequest);
  readonly batchGetReplacements = this.unary(
    replacement.batchGetReplacements,
    api.BatchGetReplacementsRequest,
    batched("requests", api.GetReplacementsRequest, substitutesAsked),
  );
  readonly scoreReplacement = this.unary(replacement.scoreReplacement, api.ScoreReplacementRequest);
  readonly streamGetReplacements = this.streaming(replacement.streamGetReplacements, api.StreamGetReplacementsRequest);

  readonly completeSet = this.unary(selection.completeSet, api.CompleteSetRequest);
  readonly prefillSet = this.unary(selection.prefillSet, api.PrefillSetRequest);
  readonly scoreSet = this.unary(selection.scoreSet, api.ScoreSetRequest);
  readonly streamCompleteSet = this.streaming(selection.streamCompleteSet, api.StreamCompleteSetRequest);
  readonly streamPrefillSet = this.streaming(selection.streamPrefillSet, api.StreamPrefillSetRequest);
  readonly streamScoreSet = this.streaming(selection.streamScoreSet, api.StreamScoreSetRequest);

  readonly upsertProducts = this.unary(
    catalog.upsertProducts,
    api.UpsertProductsRequest,
    batched("products", api.Product),
  );
  readonly getProduct = this.unary(catalog.getProduct, api.GetProductRequest);
  readonly deleteProducts = this.unary(catalog.deleteProducts, api.DeleteProductsRequest, batched("productIds", Text));
  readonly setAvailability = this.unary(
    catalog.setAvailability,
    api.SetAvailabilityRequest,
    batched("changes", api.AvailabilityChange),
  );

  readonly recordFeedback = this.unary(
    feedback.recordFeedback,
    api.RecordFeedbackRequest,
    batched("events", api.FeedbackEvent),
  );

  readonly getStatus = this.unary(admin.getStatus, api.GetStatusRequest);
  readonly listPlugins = this.unary(admin.listPlugins, api.ListPluginsRequest);
  readonly reload = this.unary(admin.reload, api.ReloadRequest, whole, RELOAD_TIMEOUT_MS);
  readonly forgetClients = this.unary(admin.forgetClients, api.ForgetClientsRequest);
}
