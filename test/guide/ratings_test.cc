#include "guide/recommender/ratings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <sstream>
#include <tuple>

#include "guide/recommender/train.h"

namespace recommender {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Triple = std::tuple<uint64_t, uint64_t, float>;

std::vector<Triple> Parsed(std::string_view text, const Format& format = {}) {
  std::vector<Triple> triples;
  for (const Rating& r : ParseRatings(text, "f", nullptr, format))
    triples.emplace_back(r.user, r.item, r.value);
  return triples;
}

std::string Complaint(std::string_view text, const Format& format = {}) {
  try {
    ParseRatings(text, "f", nullptr, format);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "none";
}

TEST(Ratings, EveryWayOfSavingAFileGivesTheSameRows) {
  for (const char* text : {
           "1,20,3.5\n2,30,4\n",
           "user,item,rating,time\n1,20,3.5,99\n2,30,4,99",
           "U\tI\tR\r\n1\t20\t3.5\r\n2\t30\t4\r\n",
           "1::0020::3.5::9\r2::0030::4e0::9\r",
           "1.0,20.00,3.5\n2.0,30.0,4.0\n",
           "sep=;\nUSER;ITEM;RATING\n1;20;3,5\n2;30;4,0\n",
           "\xEF\xBB\xBF\"1\",\"20\",\"3,5\"\n\"2\",\"30\",\"+4\"\n",
           "\n \nuser, item, rating\n,,\n 1 , 20 , 3.5 \n\n2,30,4\n,,\n",
           "Export,,\nBy name, March, final\n\nuser,item,Rating\n1,20,3.5\n2,30,4\n",
           "1,20,3.5,\"good;\n\"\"very\"\";5\"\n2,30,4,a::b::1\n",
           "1,20,3.5,\"Ran\" again\n2,30,4,a 12\" disc\n",
           "user,item,rating\n1,20,3.5,1700000000\n2,30,4,1700000001\n",
           "time,Rating,item,user\n9,3.5,20,1\n9,4,30,2\n",
           "id,User ID,user_name,shop,business_id,Stars\n7,1,ann,x,20,3.5\n8,2,bob,y,30,4\n",
           ",userId,movieId,rating\n0,1,20,3.5\n1,2,30,4\n",
           "item:token\tuser_id:token\ttime:float\trating:float\n20\t1\t9\t3.5\n30\t2\t9\t4\n",
           "Films of 2020,2020,final\nuser,item,year,score\n1,20,1999,3.5\n2,30,1999,4\n",
           "film,who,rating\n20,1,3.5\n30,2,4\n",
       }) {
    EXPECT_THAT(Parsed(text), ElementsAre(Triple(1, 20, 3.5), Triple(2, 30, 4))) << text;
  }
}

TEST(Ratings, DistinctIdsGetDistinctKeys) {
  const auto rows = Parsed(
      "7,x,1\n007,x,1\nann,x,1\nAnn,x,1\n\"Lee, Ann\",x,1\nJosé,x,1\n-7,x,1\n"
      "18446744073709551615,x,1\n18446744073709551616,x,1\nann,x,2\n");
  std::set<uint64_t> users;
  for (const Triple& row : rows) users.insert(std::get<0>(row));
  EXPECT_EQ(users.size(), 9U);
  EXPECT_EQ(std::get<0>(rows[7]), UINT64_MAX);
  EXPECT_EQ(std::get<0>(rows[2]), std::get<0>(rows[9]));
}

TEST(Ratings, AMalformedRowIsNamed) {
  EXPECT_EQ(Complaint("u,i,r\n1,2,3\n\n1,2,good\n"),
            "f, line 4: the rating \"good\" is not a finite number");
  EXPECT_THAT(Complaint("1,2,nan\n1,2,3\n"), HasSubstr("line 1"));
  EXPECT_THAT(Complaint("1,2\n1,2,3\n"),
              HasSubstr("line 1: expected a user, an item and a rating"));
  EXPECT_THAT(Complaint("u,i,r\nann,book,five\nbob,book,3\n"), HasSubstr("line 2"));
  EXPECT_THAT(Complaint("1,2,3,\"a\nb\"\n,2,3\n"), HasSubstr("line 3"));
  EXPECT_THAT(Complaint("1,2,3\n1,2,3,\"open\n1,2,3\n"),
              HasSubstr("line 2: a quote is never closed"));
  EXPECT_THAT(Complaint("1 2 3\n"), HasSubstr("separated by comma"));
  EXPECT_THAT(Complaint("user,item,rating\n"), HasSubstr("no ratings"));
  EXPECT_THAT(Complaint(std::string("1\0,\0", 4)), HasSubstr("UTF-16"));
}

TEST(Ratings, ColumnsInDoubtAreRefusedUntilFlagsChooseThem) {
  for (const auto& [header, flag] : {std::pair{"user,item,year,liked", "--rating-column"},
                                     {"user,item,liked,mean_rating", "--rating-column"},
                                     {"user,item,stars,score", "--rating-column"},
                                     {"id,who,what,rating", "--user-column"},
                                     {"user,date,what,rating", "--item-column"}}) {
    EXPECT_THAT(Complaint(std::string("\n") + header + "\n1,2,3,4\n"),
                testing::AllOf(HasSubstr("f, line 2"), HasSubstr(flag)));
  }
  EXPECT_THAT(Complaint("user,item,timestamp\n1,2,3\n"), HasSubstr("--rating-column"));
  EXPECT_THAT(Parsed("a,b,c,d\n1,2,3,4\n", {{"D", "2", "a"}}), ElementsAre(Triple(4, 2, 1)));
  EXPECT_THAT(Parsed("1,2,x,4\n", {{"1", "2", "4"}}), ElementsAre(Triple(1, 2, 4)));
  EXPECT_THAT(Complaint("a,b,c\n1,2,3\n", {{"", "", "z"}}), HasSubstr("no column is named \"z\""));
  EXPECT_THAT(Complaint("1,2,3\n", {{"1", "1", "3"}}), HasSubstr("two roles"));
}

TEST(Ratings, AStrayQuoteLosesNoRow) {
  for (const char* text : {"1,2,3,ok\n1,2,4,\"so good\n1,2,5,a 12\" disc\n",
                           "1\t2\t3\n1\t2\t4\t\"best\n1\t2\t5\t\"worst\n",
                           "1,2,3,ok\n1,2,4,\"so good\n1,2,5,it is 12\"\n"}) {
    EXPECT_THAT(Complaint(text), HasSubstr("f, line 2: a quote"));
    EXPECT_THAT(Parsed(text, {{}, 0, Quotes::kText}),
                ElementsAre(Triple(1, 2, 3), Triple(1, 2, 4), Triple(1, 2, 5)));
  }
  EXPECT_THAT(Parsed("1,2,3,\"I counted\n4,5,6\"\n", {{}, 0, Quotes::kTrusted}),
              ElementsAre(Triple(1, 2, 3)));
}

TEST(Ratings, ThousandsAreToldFromDecimalsOrRefused) {
  const auto first = [](const std::string& a, const std::string& b, char mark = 0) {
    return std::get<2>(Parsed("1\t2\t" + a + "\n1\t2\t" + b + "\n", {{}, mark})[0]);
  };
  EXPECT_EQ(first("1,200", "1,200,300"), 1200);
  EXPECT_EQ(first("1,200", "2.5"), 1200);
  EXPECT_EQ(first("1,250", "2,5"), 1.25);
  EXPECT_EQ(first("1.200", "-1.200,5"), 1200);
  EXPECT_EQ(first("1.250", "3"), 1.25);
  EXPECT_EQ(first("1,200", "950", '.'), 1200);
  EXPECT_EQ(first("1,250", "950", ','), 1.25);
  for (const char* text : {"1,2,950\n1,2,\"1,200\"\n", "1;2;950\n1;2;1.200\n"})
    EXPECT_THAT(Complaint(text), testing::AllOf(HasSubstr("line 2"), HasSubstr("--decimal")));
  for (const char* text : {"1,2,950\n1,2,1,200\n", "user,item,plays,day\n1,2,1,200,x\n"})
    EXPECT_THAT(Complaint(text), HasSubstr("line 2: it has more fields"));
  EXPECT_THAT(Complaint("1;2;1,2,3\n"), HasSubstr("not a finite number"));
}

TEST(Trainer, FindsThePlantedStructure) {
  const auto ratings = GenerateRatings(30000, 1);
  EXPECT_TRUE(std::any_of(ratings.begin(), ratings.end(),
                          [](const Rating& r) { return r.user >> 63 != 0; }));
  Settings settings;
  settings.factors = 8;
  settings.rate = 0.1F;
  settings.l2 = 0.02F;
  settings.epochs = 8;
  std::ostringstream log;
  const double with_factors = Train<cpu>(ratings, settings, log);
  settings.factors = 0;
  EXPECT_LT(with_factors, 0.45);
  EXPECT_GT(Train<cpu>(ratings, settings, log), 0.55);
}

}  // namespace
}  // namespace recommender
