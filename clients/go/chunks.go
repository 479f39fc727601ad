package client

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"recsys/client/recsysv1"
)

const (
	maxItems     = 1000
	maxBytes     = 4<<20 - 1<<16 // leaves room for a request's other fields
	itemOverhead = 48            // an item's tag and length, and a generated key
	keyField     = "idempotency_key"

	maxAnswer       = 100000 // ranked products
	explainedWeight = 10     // an explained product counts as this many
	defaultLimit    = 10
	maxLimit        = 1000
)

var batchFields = map[protoreflect.Name]protoreflect.Name{
	"MatchOffersRequest":          "offers",
	"ScoreOffersRequest":          "pairs",
	"BatchGetReplacementsRequest": "requests",
	"UpsertProductsRequest":       "products",
	"DeleteProductsRequest":       "product_ids",
	"SetAvailabilityRequest":      "changes",
	"RecordFeedbackRequest":       "events",
}

// inChunks cuts a batch into calls that the sidecar takes, gives writes their keys, and joins the
// answers. The caller's request is left as it is.
func inChunks(
	ctx context.Context, method string, request, response interface{},
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	batch := request.(proto.Message).ProtoReflect()
	name, isBatch := batchFields[batch.Descriptor().Name()]
	if !isBatch {
		return invoke(ctx, method, request, response, conn, options...)
	}
	field := batch.Descriptor().Fields().ByName(name)
	total := response.(proto.Message).ProtoReflect()
	for start := 0; ; {
		chunk, end := cut(batch, field, start)
		if err := addKeys(chunk, field, start); err != nil {
			return err
		}
		part := total.New()
		if err := invoke(ctx, method, chunk.Interface(), part.Interface(), conn, options...); err != nil {
			return locate(err, start)
		}
		join(total, part)
		if end == batch.Get(field).List().Len() {
			return nil
		}
		start = end
	}
}

// cut copies the largest chunk that begins at start, and says where it ends.
func cut(
	batch protoreflect.Message, field protoreflect.FieldDescriptor, start int,
) (protoreflect.Message, int) {
	chunk := batch.New()
	batch.Range(func(other protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if other != field {
			chunk.Set(other, value)
		}
		return true
	})
	items, taken := batch.Get(field).List(), chunk.Mutable(field).List()
	for filled, answered := 0, 0; start+taken.Len() < items.Len() && taken.Len() < maxItems; {
		item := items.Get(start + taken.Len())
		filled += itemOverhead + size(item)
		answered += answerSize(batch.Interface(), start+taken.Len())
		if (filled > maxBytes || answered > maxAnswer) && taken.Len() > 0 {
			break
		}
		taken.Append(item)
	}
	return proto.Clone(chunk.Interface()).ProtoReflect(), start + taken.Len()
}

func size(item protoreflect.Value) int {
	if text, isText := item.Interface().(string); isText {
		return len(text)
	}
	return proto.Size(item.Message().Interface())
}

// answerSize is an item's, as the sidecar counts it. Only a request for substitutes can ask for much.
func answerSize(batch proto.Message, position int) int {
	replacements, ok := batch.(*recsysv1.BatchGetReplacementsRequest)
	if !ok {
		return 0
	}
	request := replacements.Requests[position]
	limit := int(request.GetLimit())
	if limit <= 0 || limit > maxLimit {
		limit = defaultLimit
	}
	if replacements.Explain || request.GetExplain() {
		return limit * explainedWeight
	}
	return limit
}

func addKeys(chunk protoreflect.Message, field protoreflect.FieldDescriptor, start int) error {
	if field.Name() != "events" {
		return addKey(chunk, start)
	}
	events := chunk.Get(field).List()
	for i := 0; i < events.Len(); i++ {
		if err := addKey(events.Get(i).Message(), 0); err != nil {
			return err
		}
	}
	return nil
}

func addKey(message protoreflect.Message, start int) error {
	field := message.Descriptor().Fields().ByName(keyField)
	if field == nil {
		return nil
	}
	key := message.Get(field).String()
	if key == "" {
		random := make([]byte, 16)
		if _, err := rand.Read(random); err != nil {
			return err
		}
		key = hex.EncodeToString(random)
	} else if start > 0 {
		// Derived from the caller's key, so that sending the batch again repeats no chunk.
		key = fmt.Sprintf("%s#chunk-at-%d", key, start)
	}
	message.Set(field, protoreflect.ValueOfString(key))
	return nil
}

func join(total, part protoreflect.Message) {
	part.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsList():
			list := total.Mutable(field).List()
			for i := 0; i < value.List().Len(); i++ {
				list.Append(value.List().Get(i))
			}
		case field.Kind() == protoreflect.Int32Kind:
			total.Set(field, protoreflect.ValueOfInt32(int32(total.Get(field).Int()+value.Int())))
		case !total.Has(field):
			total.Set(field, value)
		}
		return true
	})
}

// locate says on a gRPC error how far a batch got.
func locate(err error, start int) error {
	if start == 0 {
		return err
	}
	located := status.Convert(err).Proto()
	located.Message += fmt.Sprintf(" In the chunk that starts at item %d. Earlier chunks succeeded.", start)
	return status.ErrorProto(located)
}
