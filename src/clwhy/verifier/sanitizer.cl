/* What the sanitized copy of a kernel calls. The _CW_ constants come from verifier/sanitizer.py.

   Sizes are read from a table, so one build serves every launch. No access leaves its object, and
   no loop outlasts its fuel. A stamp names a work-item and how many barriers it has passed. */

#define _CW_COLD __attribute__((noinline))
#define _CW_UNSET ((size_t)-1 / 4 * 3) /* the base of an array that is not declared yet */
#define _CW_MAY_LEAVE 0
#define _CW_LAST_EPOCH ((1u << (32 - _CW_ITEM_BITS)) - 1)

#if _CW_MANY_SITES
#define _CW_SITE _CW_COLD
#else
#define _CW_SITE
#endif

/* As in the counting copy: PoCL needs the group to meet around a barrier's conditions. */
#if defined(POCL_DEVICE_ADDRESS_BITS) && _CW_HAS_BARRIERS
#define _CW_MEET barrier(CLK_LOCAL_MEM_FENCE)
#else
#define _CW_MEET
#endif

typedef struct {
    global uint *book;
    global uint *shadow;
    global const uint *table;
    uint item, fuel, epoch, rounds;
    bool watches;
    size_t base[_CW_OBJECTS];
    size_t size[_CW_OBJECTS];
    uint hits[1]; /* iterations of loops without barriers; `rounds` counts the others */
} _cw_state;

uint _cw_mix(uint h) { return h; }

bool _cw_begin(_cw_state *s, global uint *book, global uint *shadow, global const uint *table)
{
    uint group = get_group_id(0)
        + get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2));
    s->item = get_local_id(0) + get_local_size(0) * (get_local_id(1)
        + get_local_size(1) * (get_local_id(2) + get_local_size(2) * group));
    s->book = book;
    s->shadow = shadow;
    s->table = table;
    s->fuel = table[_CW_FUEL];
    s->watches = table[_CW_WATCHES];
    s->epoch = s->rounds = 0;
#pragma unroll
    for (uint object = 0; object < _CW_OBJECTS; object++) {
        global const uint *row = table + _CW_ROWS + _CW_ROW_WORDS * object;
        s->size[object] = (size_t)row[1] << 16 << 16 | row[0];
    }
    return true;
}

_CW_COLD void _cw_fault(global uint *book, uint site, uint kind)
{
    if (!(book[_CW_FAULTS + site] & kind))
        atomic_or(book + _CW_FAULTS + site, kind);
}

/* Once one work-item has run dry, the others soon stop too. */
bool _cw_may_iterate(_cw_state *s)
{
    if (++s->hits[0] % 4096 == 0 && *(volatile global uint *)(s->book + _CW_TRIPS) > s->fuel)
        s->fuel = 0;
    return s->hits[0] <= s->fuel;
}

/* A group must leave a loop with a barrier as one, so this asks no other work-item. */
bool _cw_may_meet_again(_cw_state *s)
{
    return ++s->rounds <= s->table[_CW_FUEL];
}

void _cw_flush(_cw_state *s, uint region)
{
    uint trips = s->hits[0] > s->rounds ? s->hits[0] : s->rounds;
    if (s->book[_CW_TRIPS] < trips)
        atomic_max(s->book + _CW_TRIPS, trips);
}

/* Whether nothing orders what the two stamps did. */
bool _cw_unordered(uint other, uint own, uint members)
{
    uint mask = (1u << _CW_ITEM_BITS) - 1, epoch = own >> _CW_ITEM_BITS;
    if (!other || (other & mask) == (own & mask))
        return false;
    if (((other & mask) - 1) / members != ((own & mask) - 1) / members)
        return true;
    return other >> _CW_ITEM_BITS == epoch && epoch != _CW_LAST_EPOCH;
}

/* Each granule has three stamps: its last writer, its last reader, and a reader beside that one.
   `alike` marks a store of a constant, of which the order does not matter. */
_CW_COLD uint _cw_watch(global uint *shadow, global const uint *row, uint item, uint epoch,
                        uint offset, uint bytes, bool loads, bool stores, bool alike)
{
    if (!row[3])
        return 0;
    uint members = get_local_size(0) * get_local_size(1) * get_local_size(2), found = 0;
    uint own = (epoch < _CW_LAST_EPOCH ? epoch : _CW_LAST_EPOCH) << _CW_ITEM_BITS | (item + 1);
    for (uint granule = offset / row[3]; granule * row[3] < offset + bytes; granule++) {
        volatile global uint *stamps = shadow + 3 * (row[2] + item / members * row[4] + granule);
        if (loads) {
            uint reader = atomic_xchg(stamps + 1, own), writer = stamps[0];
            if (_cw_unordered(reader, own, members))
                stamps[2] = reader;
            found |= _cw_unordered(writer, own, members) ? _CW_RACE : 0;
            found |= row[4] && !writer ? _CW_UNINITIALIZED : 0;
        }
        if (stores) {
            uint writer = atomic_xchg(stamps, own);
            found |= !alike && _cw_unordered(writer, own, members) ? _CW_CLASH : 0;
            if (_cw_unordered(stamps[1], own, members) || _cw_unordered(stamps[2], own, members))
                found |= _CW_RACE;
        }
    }
    return found;
}
