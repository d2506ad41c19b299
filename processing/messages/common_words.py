"""Common English words that people also take as names. In running text they are left alone."""

_WORDS = """
a able about above across act action actually add admin afraid after afternoon again age agent ago ahead air alarm alive
all almost alone along already also always am amber an and angel angry animal another answer ant any anybody anyone
anyway apart apple april are area arm army around arrow art artist as ash ask asleep assistant at attack august aunt
autumn awake away awesome baby back bacon bad bag bake baker ball banana band bank bar base bash basic basket bat bath
battery battle be beach bean bear beat beautiful beauty because bed bee beef been beer before begin behind believe bell
below belt berry best better between beyond big bike bill bird birthday bit bite black blade blank blast blaze blind
block blood bloom blow blue board boat body bold bolt bomb bone bonus book boom boot bored boring boss bot both bottle
bottom bounce bowl box boy brain branch brand brave bread break breakfast breeze brick bridge bright bring broke broken
brook brother brown brush bubble buck buddy bug build bull bunny burger burn bus bush business busy but butter button
buy buyer by bye cable cake call calm camera camp can candy cap captain car card care carry case cash castle cat catch
cause cell center chain chair champion chance change channel chaos charge chase chat cheap check cheers cheese chef
cherry chicken chief child chill chip chocolate choice choose church circle city class classic clean clear clever click
client cliff climb clock close cloud club coach coal coast coat code coffee coin cold color colour come comment common
company computer control cook cookie cool copper copy core corn corner cost could count country couple course court
cousin cover cow craft crash crazy cream credit crew cross crow crowd crown cry crystal cup current custom customer cut
cute cycle dad daily daisy dance danger dark dash data date daughter dawn day dead deal dean dear death deep deer
default delete delivery design desk desktop destiny detail dev devil diamond did different dinner direct dirt dirty do
doctor does dog doing doll dollar done door dot double dove down draft dragon drama draw dream dress drew drift drink
drive driver drop drum dry duck dude dust each eagle earl early earth east easy eat echo edge edit egg eight else empty
end enemy energy engine engineer enjoy enough enter equal error even evening event ever every everybody everyone
everything evil exit expert extra eye face fact fail fair fairy faith fall false family famous fan fancy far farm farmer
fast fat father fear feed feel fellow few field fight file fill film final find fine finger finish fire first fish five
fix flag flame flash flat flight flip float flood floor flow flower fly focus fog follow food fool foot for force forest
forever forget fork form fortune forward found four fox frame frank free freedom fresh friday friend frog from front
frost fruit full fun funny future game garden gas gate gear general genius gentle get ghost giant gift girl give glad
glass glory glow go goal goat god going gold golden gone good goose got grace grand grandma grandpa grant grass gray
great green grey ground group grow guard guess guest guide gun guy had hair half hall hammer hand handle hang happy hard
harmony has hat hate have hawk he head health hear heart heat heaven heavy hell hello help her here hero hey hidden hide
high hill him his history hit hmm hold hole holiday home honest honey hook hope horse host hot hotel hour house how hug
huge human hungry hunt hunter hurry hurt husband i ice idea if image in info inside into iron is island issue it item
ivy jack jam jet job join joke journey joy judge juice jump june junior just justice keep key kick kid kill killer kind
king kiss kit kitchen kitty knife knight know lady lake lamp land lane laptop large last late later laugh law lazy lead
leader leaf learn leave left legend lemon less let letter level library life lift light like lily limit line link linux
lion list listen little live load local lock log logic lol lonely long look loop loose lord lose lost loud love lovely
lover low luck lucky lunch machine mad made magic mail main major make man manager many map march mark market mask
master match mate matter max may maybe me meat media meet meeting member memory menu merry mess message metal middle
midnight might miles milk mind mine mint minute mirror miss mister mix mobile mod mode model moderator mom moment monday
money monkey monster month moon more morning most mother mountain mouse mouth move movie much mud mum music must my
myself mystery name nature near need neither net network never new newbie news next nice nick night nine ninja no nobody
noise none noob noon nope normal north nose not note nothing notice now null number nurse nut oak ocean odd of off offer
office official often oh oil okay old olive on once one online only open operator option or orange order original other
our out outside over own owner pack page pain paint pair panda panic paper parent park part party pass past paste pat
patch path patient pause pay peace peach pearl pen penny people pepper perfect person pet phone photo pick picture pie
piece pig pilot pin ping pink pipe pizza place plain plan plane planet plant play player please plenty plug plus pocket
point police pool poor pop port post pot potato power present press pretty price pride prime prince princess print
private prize problem product program project proof proud public pull pump punch pure purple push put python queen quest
question quick quiet quit quite rabbit race radio rain rainbow raise random range rare rat rate raven raw ray reach read
reader ready real really reason rebel record red relax remote rent repair reply report reset rest result return review
rice rich ride right ring rise risk river road rob robot rock rocket roll room root rope rose rough round royal ruby
rule run runner rush rust sad safe sage said sail sale sales salt same sand saturday sauce save say scale school science
score scout screen sea search season seat second secret secure security see seed sell seller send senior sense serious
server service set seven shade shadow shake shape share shark sharp she sheep shell shift shine ship shock shoe shoot
shop short shot should show shower shut shy sick side sign signal silence silent silly silver simple since sing single
sir sister sit site six size skill skip sky sleep sleepy slide slow small smart smile smoke smooth snake snow so social
soft soldier solid solo some somebody someone something son song soon sorry sort soul sound soup source south space
spark speak speaker special speed spell spend spice spider spike spin spirit split sport spot spring square stack staff
stage stand standard star start state station stay steam steel step stick still stock stone stop store storm story
straight strange stranger stream street strike string strong student study stuff style such sudden sue sugar suit summer
sun sunday sunny sunset sunshine super support sure surprise swan sweet swift swim switch system table tag tail take
talk tall tank tap target task taste tax taxi tea teach teacher team tech tell ten term test tester text than thanks
that the their them then there these they thing think this those though thought three through throw thunder thursday
ticket tiger tight time tiny tip tired title to toast today together token tomorrow tonight too tool top topic total
touch tough tour tower town toy track trade traffic train trash travel treat tree trick trip trouble truck true trust
truth try tuesday turn turtle twice twin two type ugly uncle under union unique unit unknown until up update upon upset
us use user usual value van very video view village visit visitor voice void volume vote wait wake walk walker wall want
war warm warning was wash waste watch water wave way we weak wear weather web wednesday week weekend weird welcome well
were west wet what whatever wheel when where which while white who whole why wide wife wild will win wind window windows
wine wing winner winter wire wise wish with within without wizard wolf woman wonder wood word work worker world worry
worth would wow write writer wrong yeah year yellow yep yes yesterday yet you young your yourself zero zone zoom
"""

COMMON_WORDS = frozenset(_WORDS.split())
